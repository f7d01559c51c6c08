//! One test suite for every device.

mod device;
mod harness;

fn main() {
    let mut suite = harness::Suite::default();
    device::register(&mut suite);
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), suite.0).exit();
}
