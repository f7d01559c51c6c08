//! Counter-based random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
//!
//! A draw depends on its key and counter alone, so no order of work can change it.
//! `cuda/random.cuh` draws the same numbers on a GPU.

use super::sine::cosine_as_sine;

const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];
const ROUNDS: usize = 10;

#[inline]
fn philox(key: u64, mut counter: [u32; 4]) -> [u32; 4] {
    let mut key = [key as u32, (key >> 32) as u32];
    for _ in 0..ROUNDS {
        let first = MULTIPLIERS[0] * u64::from(counter[0]);
        let second = MULTIPLIERS[1] * u64::from(counter[2]);
        counter = [
            (second >> 32) as u32 ^ counter[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ counter[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
    }
    counter
}

/// Four independent numbers, uniform strictly between 0 and 1.
#[inline]
pub(crate) fn uniforms(key: u64, counter: [u32; 4]) -> [f64; 4] {
    philox(key, counter).map(|bits| (f64::from(bits) + 0.5) / (1u64 << 32) as f64)
}

/// Three independent standard normal numbers by the Box-Muller transform, each as a radius and an
/// angle: it is the radius times `Vector::sine_of_turns` of the angle.
#[inline]
pub(crate) fn polar_normals(key: u64, counter: [u32; 4]) -> ([f64; 3], [f64; 3]) {
    let [u0, u1, u2, u3] = uniforms(key, counter);
    let [first, second] = [u0, u2].map(|u| (-2.0 * u.ln()).sqrt());
    ([first, first, second], [u1, u1 - 0.25, u3].map(cosine_as_sine))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn philox_gives_the_published_answers() {
        assert_eq!(philox(0, [0; 4]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(philox(u64::MAX, [u32::MAX; 4]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
    }

    #[test]
    fn normals_are_uncorrelated_with_unit_variance() {
        let normals = |(radii, angles): ([f64; 3], [f64; 3])| {
            [0, 1, 2].map(|i| radii[i] * (std::f64::consts::TAU * angles[i]).sin())
        };
        let draws: Vec<_> = (0..40_000).map(|i| normals(polar_normals(7, [i, 0, 0, 0]))).collect();
        for a in 0..3 {
            for b in 0..3 {
                let moment = draws.iter().map(|x| x[a] * x[b]).sum::<f64>() / draws.len() as f64;
                assert!((moment - f64::from(a == b)).abs() < 0.03, "<x{a} x{b}> = {moment}");
            }
        }
    }
}
