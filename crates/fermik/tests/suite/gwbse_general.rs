//! The general contractions and the tensor's storage, against plain loops.

use fermik::gwbse::{self, Channel, Tensor, TensorBuilder, TensorOptions};
use fermik::{Array, Bytes, Complex64, Context, Error, View, ViewMut};

use crate::harness::{Suite, add, message};
use crate::inverse_matrix::Random;
use crate::update_calls::largest;

pub fn register(suite: &mut Suite) {
    add!(
        suite.each_device,
        &[],
        transforms_match_in_every_layout,
        right_products_match_in_every_layout,
        grams_take_either_sign,
        a_large_gram_matches_along_a_vector,
        tensors_keep_their_entries,
        rotations_spare_clones,
        bad_input_leaves_the_tensor,
        a_monitor_interrupts,
        threads_change_no_bit,
        long_inputs_are_shared_out_rightly,
    );
}

/// The orders in which three axes may lie in memory, slowest first.
pub const ORDERS: [[usize; 3]; 4] = [[0, 1, 2], [1, 0, 2], [2, 0, 1], [0, 2, 1]];

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let error = largest(found.iter().zip(expected).map(|(a, b)| a - b));
    assert!(found.len() == expected.len() && error <= tolerance, "the error is {error:e}");
}

/// Numbers with three axes in some order in memory.
pub struct Laid {
    array: Array<f64>,
    shape: [usize; 3],
    strides: [isize; 3],
}

impl Laid {
    pub fn new(
        context: &Context,
        entries: &[f64],
        shape: [usize; 3],
        [slow, middle, fast]: [usize; 3],
    ) -> Self {
        let mut strides = [1; 3];
        (strides[middle], strides[slow]) = (shape[fast] as isize, (shape[fast] * shape[middle]) as isize);
        let mut stored = vec![0.0; entries.len()];
        Self::places(shape, strides).zip(entries).for_each(|(place, &entry)| stored[place] = entry);
        Self { array: Array::from_slice(context, &stored, &[stored.len()]).unwrap(), shape, strides }
    }

    fn places([a, b, c]: [usize; 3], strides: [isize; 3]) -> impl Iterator<Item = usize> {
        let [x, y, z] = strides.map(|stride| stride as usize);
        (0..a * b * c).map(move |at| at / (b * c) * x + at / c % b * y + at % c * z)
    }

    pub fn view(&mut self) -> ViewMut<'_, f64> {
        let device = self.array.device();
        // SAFETY: the strides are a permutation of the array's.
        unsafe { ViewMut::from_raw(self.array.view_mut().as_mut_ptr(), &self.shape, &self.strides, device) }
    }

    pub fn entries(&self, context: &Context) -> Vec<f64> {
        let stored = self.array.to_vec(context).unwrap();
        Self::places(self.shape, self.strides).map(|place| stored[place]).collect()
    }
}

/// Row-major `a · b`, where `b` has `depth` rows.
fn product(a: &[f64], b: &[f64], depth: usize) -> Vec<f64> {
    let columns = b.len() / depth;
    let entry = |row: &[f64], column: usize| (0..depth).map(|l| row[l] * b[l * columns + column]).sum();
    a.chunks(depth).flat_map(|row| (0..columns).map(move |column| entry(row, column))).collect()
}

fn transposed(a: &[f64], columns: usize) -> Vec<f64> {
    (0..columns).flat_map(|column| a[column..].iter().step_by(columns).copied()).collect()
}

/// Symmetric slices, whole and as packed lower triangles.
pub fn symmetric(random: &mut Random, count: usize, n: usize) -> (Vec<f64>, Vec<f64>) {
    let packed = random.vector::<f64>(count * n * (n + 1) / 2);
    let place = |at: usize| (at / n).max(at % n) * ((at / n).max(at % n) + 1) / 2 + (at / n).min(at % n);
    (packed.chunks(n * (n + 1) / 2).flat_map(|slice| (0..n * n).map(|at| slice[place(at)])).collect(), packed)
}

/// The context, and one on the host to keep arrays there.
fn places(context: &Context, turn: usize) -> Context {
    Context::new(if turn.is_multiple_of(2) { context.device() } else { fermik::Device::Cpu }).unwrap()
}

fn transforms_match_in_every_layout(context: &mut Context) {
    let random = &mut Random(1);
    for (turn, [count, l, n, r]) in
        [[5, 3, 7, 9], [4, 9, 6, 2], [1, 1, 1, 1], [3, 20, 33, 20], [7, 4, 5, 1], [35, 2, 65, 3]]
            .into_iter()
            .enumerate()
    {
        let (home, (left, right)) =
            (places(context, turn), (random.vector::<f64>(l * n), random.vector::<f64>(n * r)));
        let (whole, packed) = symmetric(random, count, n);
        let expected: Vec<_> =
            whole.chunks(n * n).flat_map(|slice| product(&product(&left, slice, n), &right, n)).collect();
        let (left, right) =
            (View::new(&left, &[l, n]).unwrap(), Array::from_slice(context, &right, &[n, r]).unwrap());
        for order in ORDERS {
            let mut slices = Laid::new(&home, &whole, [count, n, n], order);
            let mut out = Laid::new(&home, &vec![f64::NAN; expected.len()], [count, l, r], order);
            gwbse::transform_into(context, &left, &slices.view(), &right.view(), &mut out.view()).unwrap();
            assert_close(&out.entries(context), &expected, 1e-12);
        }
        let packed = View::new(&packed, &[count, n * (n + 1) / 2]).unwrap();
        assert_close(
            &gwbse::transform(context, &left, &packed, &right.view()).unwrap().to_vec(context).unwrap(),
            &expected,
            1e-12,
        );
    }
}

fn right_products_match_in_every_layout(context: &mut Context) {
    let random = &mut Random(2);
    for (turn, (shape, is_upper)) in
        [([3, 5, 7], false), ([2, 3, 300], true), ([4, 2, 60], true), ([1, 1, 1], false)]
            .into_iter()
            .enumerate()
    {
        let (q, entries) = (shape[2], random.vector::<f64>(shape.iter().product()));
        let right: Vec<_> =
            (0..q * q).map(|at| if is_upper && at / q > at % q { 0.0 } else { random.uniform() }).collect();
        for order in ORDERS {
            let mut a = Laid::new(&places(context, turn), &entries, shape, order);
            gwbse::multiply_right(context, &mut a.view(), &View::new(&right, &[q, q]).unwrap()).unwrap();
            assert_close(&a.entries(context), &product(&entries, &right, q), 1e-12);
        }
    }
}

fn grams_take_either_sign(context: &mut Context) {
    let random = &mut Random(3);
    for (turn, shape) in [[3, 5, 7], [2, 40, 33], [1, 1, 1], [4, 1, 20], [2, 30, 53]].into_iter().enumerate()
    {
        let (rows, q) = (shape[0] * shape[1], shape[2]);
        let (entries, weights) = (random.vector::<f64>(rows * q), random.vector::<f64>(rows));
        let scaled: Vec<_> = entries.iter().enumerate().map(|(at, entry)| entry * weights[at / q]).collect();
        let weights = Array::from_slice(context, &weights, &shape[..2]).unwrap();
        for order in ORDERS {
            let mut a = Laid::new(&places(context, turn), &entries, shape, order);
            let gram = gwbse::weighted_gram(context, &a.view(), &weights.view()).unwrap();
            assert_close(
                &gram.to_vec(context).unwrap(),
                &product(&transposed(&entries, q), &scaled, rows),
                1e-13,
            );
        }
    }
}

/// Only at this size does a GPU sort the weights and take the symmetric update.
fn a_large_gram_matches_along_a_vector(context: &mut Context) {
    let (random, [rows, q]) = (&mut Random(8), [19_000, 520]);
    let [a, weights, x] = [rows * q, rows, q].map(|len| random.vector::<f64>(len));
    let image: Vec<_> =
        product(&a, &x, q).iter().zip(&weights).map(|(entry, weight)| entry * weight).collect();
    let (a_view, weights) = (View::new(&a, &[rows, q]).unwrap(), View::new(&weights, &[rows]).unwrap());
    let gram = gwbse::weighted_gram(context, &a_view, &weights).unwrap().to_vec(context).unwrap();
    assert_close(&product(&gram, &x, q), &product(&image, &a, rows), 1e-10);
}

pub fn entries(context: &mut Context, tensor: &Tensor) -> Vec<f64> {
    let mut out = Array::zeros(context, &[tensor.auxiliary(), tensor.last(), tensor.orbitals()]).unwrap();
    tensor.read(context, 0..tensor.last(), 0..tensor.orbitals(), &mut out.view_mut()).unwrap();
    out.to_vec(context).unwrap()
}

/// The default, and a budget so small that a GPU streams the tensor in many blocks.
pub fn budgets(bytes: f64) -> [TensorOptions<'static>; 2] {
    [None, Some(Bytes(bytes))].map(|memory| TensorOptions { memory, last: None, team: None })
}

fn tensors_keep_their_entries(context: &mut Context) {
    let (random, [q, atomic, n]) = (&mut Random(4), [110, 9, 7]);
    let ((whole, packed), coefficients) = (symmetric(random, q, atomic), random.vector::<f64>(atomic * n));
    let slice = |slice: &[f64]| {
        product(&product(&transposed(&coefficients, n), slice, atomic), &coefficients, atomic)
    };
    let (m, columns) = (whole.chunks(atomic * atomic).flat_map(slice).collect::<Vec<_>>(), packed.len() / q);
    let coefficients = View::new(&coefficients, &[atomic, n]).unwrap();
    for (options, (occupied, last)) in
        budgets(15e3).into_iter().flat_map(|o| [(3, 7), (2, 4), (0, 7), (7, 7)].map(|s| (o, s)))
    {
        let expected: Vec<_> = m.chunks(n * n).flat_map(|slice| &slice[..last * n]).copied().collect();
        let options = TensorOptions { last: Some(last), ..options };
        let mut builder = TensorBuilder::new(context, q, &coefficients, occupied, options).unwrap();
        for block in packed.chunks(100 * columns) {
            builder.push(context, &View::new(block, &[block.len() / columns, columns]).unwrap()).unwrap();
        }
        let built = builder.finish().unwrap();
        assert_eq!(built.is_resident(), context.gpu().is_none() || options.memory.is_none());
        assert_close(&entries(context, &built), &expected, 1e-13);
        let mut given = Laid::new(context, &expected, [q, last, n], ORDERS[occupied % 3]);
        let copied = Tensor::new(context, &given.view(), occupied, options).unwrap();
        assert_close(&entries(context, &copied), &expected, 1e-14);
    }
}

fn small_tensor(
    context: &mut Context,
    q: usize,
    n: usize,
    options: TensorOptions,
) -> (Tensor, Vec<f64>, Vec<f64>) {
    let m: Vec<_> =
        symmetric(&mut Random(5), q, n).0.iter().map(|entry| entry / (q * n) as f64 * 8.0).collect();
    let energies = (0..n).map(|level| level as f64 * 0.1 + if level < n / 3 { -1.0 } else { 0.0 }).collect();
    (Tensor::new(context, &View::new(&m, &[q, n, n]).unwrap(), n / 3, options).unwrap(), m, energies)
}

fn rotations_spare_clones(context: &mut Context) {
    for options in budgets(4e3) {
        let ((mut tensor, m, _), rotation) =
            (small_tensor(context, 20, 9, options), Random(6).vector::<f64>(400));
        let (clone, mut expected) = (tensor.clone(), m.clone());
        for _ in 0..2 {
            tensor.rotate(context, &View::new(&rotation, &[20, 20]).unwrap()).unwrap();
            expected = product(&transposed(&rotation, 20), &expected, 20);
            assert_close(&entries(context, &tensor), &expected, 1e-14);
        }
        assert_eq!(entries(context, &clone), m);
    }
}

fn bad_input_leaves_the_tensor(context: &mut Context) {
    let (mut tensor, m, energies) = small_tensor(context, 6, 6, TensorOptions::default());
    let with = |list: &[f64], at: usize, value: f64| [&list[..at], &[value], &list[at + 1..]].concat();
    for (rotation, shape, complaint) in
        [(with(&[1.0; 36], 7, f64::NAN), [6, 6], "NaN"), (vec![1.0; 30], [6, 5], "[6, 6]")]
    {
        assert!(message(tensor.rotate(context, &View::new(&rotation, &shape).unwrap())).contains(complaint));
    }
    for (energies, window, complaint) in [
        (with(&energies, 2, energies[1]), 0..6, "the gap is not positive"),
        (with(&energies, 5, -2.0), 0..6, "the gap is not positive"),
        (with(&energies, 4, f64::NAN), 0..6, "orbital 4 is NaN"),
        (energies[1..].to_vec(), 0..6, "5 energies for 6"),
        (energies.clone(), 3..6, "must reach the edge"),
        (energies.clone(), 0..7, "do not lie within"),
    ] {
        let channels = [Channel { tensor: &tensor, energies: &energies, window }];
        assert!(
            message(gwbse::dielectric(context, &channels, Complex64::I)).contains(complaint),
            "{complaint}"
        );
        assert!(message(gwbse::self_energy(context, &channels, &Default::default())).contains(complaint));
    }
    assert_eq!(entries(context, &tensor), m);

    for (m, shape, occupied, complaint) in [
        (with(&m, 40, f64::INFINITY), &[6, 6, 6][..], 2, "infinity"),
        (with(&m, 1, 1.0), &[6, 6, 6], 2, "not symmetric"),
        (m.clone(), &[6, 36], 2, "must be (Q, n, n)"),
        (m.clone(), &[6, 6, 6], 7, "7 orbitals are occupied"),
    ] {
        let made = Tensor::new(context, &View::new(&m, shape).unwrap(), occupied, TensorOptions::default());
        assert!(message(made).contains(complaint), "{complaint}");
    }
    let coefficients = View::new(&m[..36], &[6, 6]).unwrap();
    let huge = TensorBuilder::new(context, 1 << 40, &coefficients, 2, TensorOptions::default());
    assert!(message(huge).contains("the tensor would take 184.7 TB"));
    assert!(
        message(TensorBuilder::new(context, 3, &coefficients, 2, Default::default()).unwrap().finish())
            .contains("0 rows")
    );

    let mut spoiled = with(&m, 215, f64::NAN);
    assert!(
        message(gwbse::multiply_right(
            context,
            &mut ViewMut::new(&mut spoiled, &[36, 6]).unwrap(),
            &coefficients
        ))
        .contains("NaN")
    );
    assert_eq!(spoiled[..215], m[..215]);
}

fn a_monitor_interrupts(context: &mut Context) {
    let (tensor, _, energies) = small_tensor(context, 20, 9, budgets(4e3)[1]);
    let channels = [Channel::new(&tensor, &energies)];
    let before = gwbse::rpa_energy(context, &channels, 8).unwrap();
    context.set_monitor(Some(Box::new(|progress| progress.done < 0.3)));
    assert!(matches!(gwbse::self_energy(context, &channels, &Default::default()), Err(Error::Interrupted)));
    assert!(matches!(gwbse::rpa_energy(context, &channels, 8), Err(Error::Interrupted)));
    context.set_monitor(None);
    assert_eq!(gwbse::rpa_energy(context, &channels, 8).unwrap(), before);
}

/// These are long enough for threads to take whole blocks.
fn long_inputs_are_shared_out_rightly(context: &mut Context) {
    let (random, [count, n]) = (&mut Random(9), [1901, 17]);
    let [a, weights, right] = [count * n * n, count * n, n * n].map(|len| random.vector::<f64>(len));
    let scaled: Vec<_> = a.iter().enumerate().map(|(at, entry)| entry * weights[at / n]).collect();
    let rotated = product(&a, &right, n);
    let transformed = rotated.chunks(n * n).flat_map(|slice| product(&right, slice, n)).collect();
    let expected = [product(&transposed(&a, n), &scaled, count * n), transformed, rotated];
    let (right, weights) = (View::new(&right, &[n, n]).unwrap(), View::new(&weights, &[count, n]).unwrap());
    for order in [ORDERS[0], ORDERS[ORDERS.len() - 1]] {
        let [one, more] = [1, 3].map(|threads| {
            context.set_threads(threads).unwrap();
            let mut laid = Laid::new(context, &a, [count, n, n], order);
            let gram = gwbse::weighted_gram(context, &laid.view(), &weights).unwrap();
            let both = gwbse::transform(context, &right, &laid.view(), &right).unwrap();
            gwbse::multiply_right(context, &mut laid.view(), &right).unwrap();
            [gram.to_vec(context).unwrap(), both.to_vec(context).unwrap(), laid.entries(context)]
        });
        assert!(one == more);
        one.iter().zip(&expected).for_each(|(found, expected)| assert_close(found, expected, 1e-10));
    }
}

fn threads_change_no_bit(context: &mut Context) {
    let (tensor, _, energies) = small_tensor(context, 430, 39, TensorOptions::default());
    let options = gwbse::GwOptions { tolerance: 1e-2, ..Default::default() };
    let [one, more] = [1, 5].map(|threads| {
        context.set_threads(threads).unwrap();
        gwbse::self_energy(context, &[Channel::new(&tensor, &energies)], &options).unwrap().remove(0).values
    });
    assert!(one == more);
}
