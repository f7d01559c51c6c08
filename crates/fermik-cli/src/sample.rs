//! `fermik sample`: variational Monte Carlo of a product of two determinants.

use std::time::{Duration, Instant};

use fermik::{Bytes, Context, OrbitalFile, Orbitals, Result, Walkers};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::arguments::SampleOptions;
use crate::inspect::walker_bytes;
use crate::statistics::Series;

/// The least default warm-up, in sweeps and in diffusion time: electrons start at random places.
const WARMUP_SWEEPS: usize = 30;
const WARMUP_TIME: f64 = 9.0;
/// The most default warm-up, so that a tiny timestep cannot stall a run unasked.
const MAX_WARMUP_SWEEPS: usize = 10_000;
/// A CPU keeps a walker in cache for the sweeps of one call.
const SWEEPS_A_CALL: usize = 20;
/// The least default number of walkers on a CPU.
const CPU_WALKERS: usize = 16;
/// Electrons of one spin that keep a CPU thread, and a GPU's multiprocessor, busy for a sweep.
const ELECTRONS_A_THREAD: usize = 512;
const ELECTRONS_A_MULTIPROCESSOR: usize = 3072;

struct Report {
    kinetic: f64,
    kinetic_error: Option<f64>,
    kinetic_exact: Option<f64>,
    acceptance: f64,
    moves_per_second: f64,
    electrons: [usize; 2],
    device: String,
    walkers: usize,
    sweeps: usize,
    refreshes: u64,
    table_bytes: Bytes,
    table_time: Duration,
}

pub fn run(options: &SampleOptions) -> Result<String> {
    let system = &options.system;
    let mut context = Context::new(options.device)?;
    context.set_threads(options.threads.unwrap_or(context.threads()))?;
    let (file, tiling) = (OrbitalFile::open(&system.file)?, system.tiling());
    let electrons = system.electrons(&file, tiling)?;
    let tables = system.tables(&file, tiling, electrons);
    let table_bytes =
        Bytes(tables.iter().map(|table| Ok(file.plan(table)?.table.bytes().0)).sum::<Result<_>>()?);
    let walkers = choose_walkers(&context, options, electrons, table_bytes)?;

    let warmup = ((WARMUP_TIME / options.timestep).round() as usize).clamp(WARMUP_SWEEPS, MAX_WARMUP_SWEEPS);
    let warmup = options.warmup.unwrap_or(warmup);
    let progress = progress_bar(warmup.saturating_add(options.sweeps));
    progress.set_message("building the table");
    let started = Instant::now();
    let tables: Vec<_> =
        tables.iter().map(|table| Orbitals::from_file(&mut context, &file, table)).collect::<Result<_>>()?;
    let table_time = started.elapsed();

    let mut spins = Vec::new();
    for (spin, &count) in electrons.iter().enumerate().filter(|&(_, &count)| count > 0) {
        let orbitals = tables[spin.min(tables.len() - 1)].lowest(&context, count)?;
        let seed = options.seed.rotate_left(1) ^ spin as u64;
        spins.push((Walkers::random(&mut context, &orbitals, walkers, seed)?, seed));
    }
    let mut chain = Chain { context, spins, timestep: options.timestep, accepted: 0, proposed: 0 };

    progress.set_message("warming up");
    chain.run(warmup, &progress, |_| {})?;
    progress.set_message("sampling");
    (chain.accepted, chain.proposed) = (0, 0);
    let (mut series, started) = (Series::new(walkers, options.sweeps), Instant::now());
    chain.run(options.sweeps, &progress, |energies| series.add(energies))?;
    let report = Report {
        moves_per_second: chain.proposed as f64 / started.elapsed().as_secs_f64(),
        kinetic: series.mean(),
        kinetic_error: series.error(),
        kinetic_exact: chain.spins.iter().map(|(walkers, _)| walkers.orbitals().kinetic_energy()).sum(),
        acceptance: chain.accepted as f64 / chain.proposed as f64,
        electrons,
        device: options.device.to_string(),
        walkers,
        sweeps: options.sweeps,
        refreshes: chain.spins.iter().map(|(walkers, _)| walkers.refreshes()).sum(),
        table_bytes,
        table_time,
    };
    Ok(if options.json { report.json() } else { report.text() })
}

/// The number of walkers, once it is known that they and the tables fit.
fn choose_walkers(
    context: &Context,
    options: &SampleOptions,
    electrons: [usize; 2],
    tables: Bytes,
) -> Result<usize> {
    let (device, each) = (context.device(), walker_bytes(&options.system, electrons));
    tables.require(device, "the spline table", "use a smaller --meshfactor or fewer --electrons")?;
    let most_electrons = electrons[0].max(electrons[1]);
    let busy = match context.gpu() {
        Some(gpu) => gpu.multiprocessors * (ELECTRONS_A_MULTIPROCESSOR / most_electrons).clamp(2, 64),
        None => CPU_WALKERS
            .max(context.threads() * (ELECTRONS_A_THREAD / most_electrons).max(2))
            .next_multiple_of(context.threads()),
    };
    let fitting = (0.5 * (Bytes::available(device)?.0 - tables.0) / each.0) as usize;
    let walkers = options.walkers.unwrap_or(busy.min(fitting).max(1));
    let what = format!("{walkers} walkers of {each} each, with the table,");
    Bytes(tables.0 + walkers as f64 * each.0).require(device, &what, "use fewer --walkers")?;
    Ok(walkers)
}

/// Indicatif draws only on a terminal.
fn progress_bar(sweeps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:18} {wide_bar} {pos}/{len} sweeps, {eta} left");
    let bar = ProgressBar::new(sweeps as u64).with_finish(ProgressFinish::AndClear);
    bar.with_style(style.expect("the template is valid"))
}

/// The walkers of each occupied spin, with their seeds.
struct Chain {
    context: Context,
    spins: Vec<(Walkers, u64)>,
    timestep: f64,
    accepted: u64,
    proposed: u64,
}

impl Chain {
    /// Makes so many sweeps, and passes the walkers' kinetic energies after each to `measured`.
    fn run(&mut self, sweeps: usize, progress: &ProgressBar, mut measured: impl FnMut(&[f64])) -> Result<()> {
        let count = self.spins[0].0.count();
        for first in (0..sweeps).step_by(SWEEPS_A_CALL) {
            let steps = SWEEPS_A_CALL.min(sweeps - first);
            let mut total = vec![0.0; steps * count];
            for (walkers, seed) in &mut self.spins {
                let samples = walkers.sweep(&mut self.context, steps, self.timestep, *seed)?;
                total.iter_mut().zip(samples.kinetic_energy).for_each(|(total, energy)| *total += energy);
                self.accepted += samples.accepted;
                self.proposed += samples.proposed;
            }
            total.chunks(count).for_each(&mut measured);
            progress.inc(steps as u64);
        }
        Ok(())
    }
}

impl Report {
    fn json(&self) -> String {
        let object = serde_json::json!({
            "kinetic": self.kinetic,
            "kinetic_error": self.kinetic_error,
            "kinetic_exact": self.kinetic_exact,
            "acceptance": self.acceptance,
            "moves_per_second": self.moves_per_second,
            "electrons": self.electrons,
            "device": self.device,
            "walkers": self.walkers,
            "sweeps": self.sweeps,
            "refreshes": self.refreshes,
            "table_bytes": self.table_bytes.0 as u64,
            "table_seconds": self.table_time.as_secs_f64(),
        });
        object.to_string()
    }

    fn text(&self) -> String {
        let Self { kinetic, acceptance, electrons: [up, down], device, walkers, sweeps, .. } = self;
        let error = self.kinetic_error.map_or("? (too few sweeps)".into(), |error| format!("{error:.4}"));
        let exact = self
            .kinetic_exact
            .map_or("unknown: a shell is partly filled".into(), |exact| format!("{exact:.4} Ha"));
        [
            format!("electrons       {up} up, {down} down"),
            format!("table           {}, built in {:.2} s", self.table_bytes, self.table_time.as_secs_f64()),
            format!("sampling        {walkers} walkers, {sweeps} sweeps on {device}"),
            format!("acceptance      {acceptance:.3}"),
            format!("speed           {:.0} moves a second", self.moves_per_second),
            format!("kinetic energy  {kinetic:.4} ± {error} Ha"),
            format!("exact           {exact}"),
        ]
        .join("\n")
    }
}
