//! Runs each test on every SIMD level and on the GPU, and reports what cannot run as ignored.

use std::path::PathBuf;

use fermik::{Context, Device, SimdLevel};
use libtest_mimic::Trial;

/// Older architectures whose code paths a newer GPU also runs.
const OLDER_ARCHITECTURES: [u32; 2] = [75, 80];

/// Something that a test needs and a machine may lack.
#[derive(Clone, Copy)]
pub enum Need {
    Gpu,
    Data,
    Nvrtc,
}

impl Need {
    fn name(self) -> &'static str {
        ["gpu", "data", "nvrtc"][self as usize]
    }

    fn is_met(self) -> bool {
        match self {
            Self::Gpu => fermik::devices().len() > 1,
            Self::Data => std::env::var_os("FERMIK_TEST_DATA").is_some_and(|path| !path.is_empty()),
            // SAFETY: this only tries to open NVIDIA's compiler library.
            Self::Nvrtc => unsafe { cudarc::nvrtc::sys::is_culib_present() },
        }
    }

    /// Whether `FERMIK_TEST_REQUIRE`, a list such as "gpu,data", forbids skipping for this need.
    fn is_required(self) -> bool {
        let list = std::env::var("FERMIK_TEST_REQUIRE").unwrap_or_default();
        list.split(',').any(|name| name == self.name() || name == "all")
    }
}

/// A file of the reference data.
pub fn data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("FERMIK_TEST_DATA").expect("the test needs data")).join(path)
}

/// A test that runs on the context that it is given.
pub trait Test: Fn(&mut Context) + Copy + Send + 'static {}
impl<F: Fn(&mut Context) + Copy + Send + 'static> Test for F {}

#[derive(Default)]
pub struct Suite(pub Vec<Trial>);

impl Suite {
    /// Adds a test that runs once.
    pub fn once(&mut self, name: &str, needs: &[Need], test: impl FnOnce() + Send + 'static) {
        let missing: Vec<_> = needs.iter().copied().filter(|need| !need.is_met()).collect();
        let skipped = !missing.is_empty() && !missing.iter().any(|need| need.is_required());
        let trial = Trial::test(name, move || match missing.first() {
            Some(need) => Err(format!("this machine lacks: {}", need.name()).into()),
            None => {
                test();
                Ok(())
            }
        });
        self.0.push(trial.with_ignored_flag(skipped));
    }

    /// Adds a test for each SIMD level and each GPU code path.
    pub fn everywhere(&mut self, name: &str, needs: &[Need], test: impl Test) {
        for level in SimdLevel::available() {
            self.on_cpu(&format!("{name}::cpu_{level}"), needs, level, test);
        }
        self.on_gpu(&format!("{name}::cuda_native"), needs, None, test);
        for older in OLDER_ARCHITECTURES {
            self.on_gpu(&format!("{name}::cuda_sm{older}"), needs, Some(older), test);
        }
    }

    /// Adds a test for the CPU and for the GPU, each at its best.
    pub fn each_device(&mut self, name: &str, needs: &[Need], test: impl Test) {
        let level = SimdLevel::widest();
        self.on_cpu(&format!("{name}::cpu_{level}"), needs, level, test);
        self.on_gpu(&format!("{name}::cuda_native"), needs, None, test);
    }

    fn on_cpu(&mut self, name: &str, needs: &[Need], level: SimdLevel, test: impl Test) {
        self.once(name, needs, move || {
            let mut context = Context::new(Device::Cpu).unwrap();
            context.set_simd(level);
            test(&mut context);
        });
    }

    /// Adds a test for the GPU, limited to an older `architecture` if one is given.
    pub fn on_gpu(&mut self, name: &str, needs: &[Need], architecture: Option<u32>, test: impl Test) {
        self.once(name, &[needs, &[Need::Gpu]].concat(), move || {
            let mut context = Context::new(Device::Cuda(0)).unwrap();
            let own = context.gpu().unwrap().architecture;
            context.limit_architecture(architecture.unwrap_or(own).min(own)).unwrap();
            test(&mut context);
        });
    }
}

/// Adds test functions under their own names: `add!(suite.everywhere, &[], first, second)`.
macro_rules! add {
    ($suite:ident.$how:ident, $needs:expr, $($test:ident),+ $(,)?) => {
        $($suite.$how(concat!(module_path!(), "::", stringify!($test)).split_once("::").unwrap().1, $needs, $test);)+
    };
}
pub(crate) use add;

/// The message of the error that a call must have returned.
#[track_caller]
pub fn message<T>(result: fermik::Result<T>) -> String {
    result.err().expect("the call should fail").to_string()
}
