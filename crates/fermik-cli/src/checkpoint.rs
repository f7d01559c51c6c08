//! The checkpoint file: lines of text, the walkers' numbers and a checksum. docs/storage.md has the format.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use fermik::{Bytes, Error, Ranks, Result};

const MAGIC: &str = "fermik-checkpoint ";
const VERSION: &str = "1";
const REMEDY: &str = "choose another --checkpoint, or remove it to start again";
/// The numbers that are written at a time.
const BLOCK: usize = 1 << 12;

/// What decides the chains, by name. A run goes on only from a checkpoint with the same.
pub type Settings = Vec<(&'static str, String)>;

/// How far a run has come, on all ranks together.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// With those of the warm-up.
    pub sweeps: usize,
    /// In the measured sweeps.
    pub accepted: u64,
    pub refreshes: u64,
}

/// A run at a moment when its walkers follow from their positions alone.
pub struct Snapshot {
    pub tally: Tally,
    /// For each walker: the positions of each spin, and then the bins of its energies.
    pub numbers: Vec<f64>,
}

pub fn write(path: &Path, settings: &Settings, snapshot: &Snapshot) -> Result<()> {
    let Tally { sweeps, accepted, refreshes } = snapshot.tally;
    let settings: String = settings.iter().map(|(name, value)| format!("{name} {value}\n")).collect();
    let header = format!(
        "{MAGIC}{VERSION}\n{settings}sweeps {sweeps}\naccepted {accepted}\nrefreshes {refreshes}\n\n"
    );
    let blocks =
        snapshot.numbers.chunks(BLOCK).map(|block| block.iter().flat_map(|x| x.to_le_bytes()).collect());
    fermik::replace_file(path, |temporary| {
        let (mut file, mut checksum) = (BufWriter::new(File::create(temporary)?), crc32fast::Hasher::new());
        for bytes in std::iter::once(header.into_bytes()).chain(blocks) {
            checksum.update(&bytes);
            file.write_all(&bytes)?;
        }
        file.write_all(&checksum.finalize().to_le_bytes())?;
        file.flush()
    })
}

/// A file that is whole, but may be of another run.
pub struct Checkpoint<'a> {
    path: &'a Path,
    header: String,
    numbers: Vec<f64>,
}

impl<'a> Checkpoint<'a> {
    /// The file as the first rank sees it, or `None` if there is none.
    pub fn read(path: &'a Path, ranks: &Ranks) -> Result<Option<Self>> {
        let bytes = ranks.bytes_from(if ranks.rank() == 0 { read_bytes(path)? } else { Vec::new() }, 0)?;
        (!bytes.is_empty()).then(|| Self::parse(path, &bytes)).transpose()
    }

    fn parse(path: &'a Path, bytes: &[u8]) -> Result<Self> {
        let version = bytes[MAGIC.len()..].iter().take_while(|byte| byte.is_ascii_digit()).take(9);
        let version: String = version.map(|&digit| char::from(digit)).collect();
        if !["", VERSION].contains(&version.as_str()) {
            let problem = format!("its format has version {version}, but this fermik reads only {VERSION}");
            return Err(refusal(path, &problem));
        }
        let parts = || {
            let (content, checksum) = bytes.split_last_chunk()?;
            (crc32fast::hash(content) == u32::from_le_bytes(*checksum)).then_some(())?;
            let end = content.windows(2).position(|pair| pair == b"\n\n")?;
            let (numbers, []) = content[end + 2..].as_chunks() else { return None };
            let numbers = numbers.iter().copied().map(f64::from_le_bytes).collect();
            Some(Self { path, header: str::from_utf8(&content[..end]).ok()?.into(), numbers })
        };
        parts().ok_or_else(|| damaged(path))
    }

    fn value<T: std::str::FromStr>(&self, name: &str) -> Result<T> {
        let text = self.header.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        text.and_then(|text| text.parse().ok()).ok_or_else(|| damaged(self.path))
    }

    pub fn walkers(&self) -> Result<usize> {
        self.value("walkers").map(std::num::NonZero::get)
    }

    /// The state of a run with these `settings`, which has `len` numbers and makes `sweeps` in all.
    pub fn resume(self, settings: &Settings, len: usize, sweeps: usize) -> Result<Snapshot> {
        for (name, asked) in settings {
            let saved: String = self.value(name)?;
            if saved != *asked {
                let problem =
                    format!("it is of another run, with {name} {} instead of {asked}", saved.escape_debug());
                return Err(refusal(self.path, &problem));
            }
        }
        if self.numbers.len() != len || !self.numbers.iter().all(|number| number.is_finite()) {
            return Err(damaged(self.path));
        }
        let tally = Tally {
            sweeps: self.value("sweeps")?,
            accepted: self.value("accepted")?,
            refreshes: self.value("refreshes")?,
        };
        // No run counts so far, and going on from there could overflow.
        if tally.accepted.max(tally.refreshes) > u64::MAX / 2 {
            return Err(damaged(self.path));
        }
        if tally.sweeps >= sweeps {
            let measured = tally.sweeps - self.value::<usize>("warmup")?;
            let problem =
                format!("it already holds {measured} measured sweeps; ask for more --sweeps than that");
            return Err(Error::File { path: self.path.into(), problem });
        }
        Ok(Snapshot { tally, numbers: self.numbers })
    }
}

/// The bytes of a file that starts as a checkpoint does, or none if there is no file.
fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    // The bytes and the numbers in them are held at once.
    let size = Bytes(2.0 * path.metadata().map_or(0, |file| file.len()) as f64);
    size.require_on_host("reading it")
        .map_err(|_| refusal(path, &format!("reading it would take {size}")))?;
    let read = || {
        let mut bytes = Vec::new();
        if path.metadata()?.is_file() {
            let mut file = File::open(path)?;
            (&mut file).take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
            if bytes == MAGIC.as_bytes() {
                return file.read_to_end(&mut bytes).map(|_| Some(bytes));
            }
        }
        Ok(None)
    };
    match read() {
        Ok(bytes) => bytes.ok_or_else(|| refusal(path, "it exists, and is not a checkpoint")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(refusal(path, &format!("it cannot be read ({error})"))),
    }
}

fn damaged(path: &Path) -> Error {
    refusal(path, "it is damaged or cut short")
}

fn refusal(path: &Path, problem: &str) -> Error {
    Error::File { path: path.into(), problem: format!("{problem}; {REMEDY}") }
}
