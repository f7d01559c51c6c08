//! Inverses of batches in any layout, on any number of threads.

use fermik::{Array, Context, Determinants, InverseOptions, MatrixList, Scalar, View, ViewMut};

use crate::harness::{Suite, add, message};
use crate::inverse_matrix::*;

const ORDERS: [usize; 4] = [3, 16, 50, 170];
/// The batch has two axes, so that it need not be evenly spaced.
const BATCH: [usize; 2] = [2, 5];
const COUNT: usize = BATCH[0] * BATCH[1];
/// What the memory around the matrices holds.
const FILLER: f64 = 77.0;

pub fn register(suite: &mut Suite) {
    add!(suite.everywhere, &[], any_strides_work, listed_matrices_work, batch_position_does_not_matter);
    add!(
        suite.each_device,
        &[],
        thread_count_does_not_matter,
        empty_shapes_work,
        one_matrix_can_be_broadcast,
        bad_shapes_are_refused
    );
}

/// Where a batch lies within a flat array.
#[derive(Clone, Copy, Debug)]
struct Layout {
    n: usize,
    start: usize,
    strides: [isize; 4],
}

impl Layout {
    /// Contiguous; padded rows; column-major; reversed with gaps; and the batch innermost.
    fn all(n: usize) -> [Self; 5] {
        let (m, inner, count) = (n as isize, BATCH[1] as isize, COUNT as isize);
        let padded = m * (m + 3) + 1;
        [
            (0, [inner * m * m, m * m, m, 1]),
            (1, [inner * padded + 2, padded, m + 3, 1]),
            (0, [inner * m * m, m * m, 1, m]),
            (2 * COUNT * n * n, [-2 * inner * m * m, -2 * m * m, -2 * m, -2]),
            (0, [inner, 1, count * m, count]),
        ]
        .map(|(start, strides)| Self { n, start, strides })
    }

    fn index(&self, item: usize, row: usize, column: usize) -> usize {
        let steps = [item / BATCH[1], item % BATCH[1], row, column].into_iter().zip(self.strides);
        self.start.strict_add_signed(steps.map(|(index, stride)| index as isize * stride).sum())
    }

    fn spread<T: Scalar>(&self, batch: &[Matrix<T>]) -> Vec<T> {
        let mut flat = vec![real(FILLER); 2 * COUNT * (self.n + 3) * self.n];
        for (item, matrix) in batch.iter().enumerate() {
            for (index, &value) in matrix.entries.iter().enumerate() {
                flat[self.index(item, index / self.n, index % self.n)] = value;
            }
        }
        flat
    }

    fn upload<T: Scalar>(&self, context: &Context, batch: &[Matrix<T>]) -> Array<T> {
        let flat = self.spread(batch);
        Array::from_slice(context, &flat, &[flat.len()]).unwrap()
    }

    fn view<'a, T: Scalar>(&self, flat: &'a mut Array<T>) -> ViewMut<'a, T> {
        let first = flat.view_mut().as_mut_ptr().wrapping_add(self.start);
        // SAFETY: `spread` has placed every index of the layout in the array, each at its own place.
        unsafe {
            ViewMut::from_raw(first, &[BATCH[0], BATCH[1], self.n, self.n], &self.strides, flat.device())
        }
    }

    /// The addresses of the matrices, last first.
    fn addresses<T: Scalar>(&self, context: &Context, flat: &mut Array<T>) -> Array<usize> {
        let first = flat.view_mut().as_mut_ptr();
        let list: Vec<_> =
            (0..COUNT).rev().map(|item| first.wrapping_add(self.index(item, 0, 0)) as usize).collect();
        Array::from_slice(context, &list, &[COUNT]).unwrap()
    }

    fn list<'a>(&self, addresses: &'a Array<usize>) -> MatrixList<'a> {
        MatrixList { addresses: addresses.view(), row_stride: self.strides[2] as usize }
    }
}

/// A batch, with the results of the plain call, transposed if asked.
struct Sample<T> {
    batch: Vec<Matrix<T>>,
    inverses: Vec<Matrix<T>>,
    reports: Vec<Report>,
}

impl<T: Scalar> Sample<T> {
    fn new(context: &mut Context, n: usize, count: usize, transpose: bool) -> Self {
        let mut random = Random(n as u64);
        let mut batch: Vec<_> = (0..count).map(|_| random.matrix::<T>(n)).collect();
        // One matrix needs scaling.
        batch[count / 2].entries[..n].iter_mut().for_each(|value| *value *= real(1e12));
        let results = invert(context, &batch, InverseOptions::default()).into_iter();
        let (inverses, reports) =
            results.map(|(x, report)| (if transpose { x.transposed() } else { x }, report)).unzip();
        Self { batch, inverses, reports }
    }

    /// The array must hold the inverses in this layout, and the filler everywhere else.
    #[track_caller]
    fn assert_in(&self, context: &Context, layout: &Layout, flat: &Array<T>) {
        let case = case::<T>(&format!("{layout:?}"), layout.n, true);
        assert!(flat.to_vec(context).unwrap() == layout.spread(&self.inverses), "{case}");
    }
}

fn any_strides_work(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, n: usize, transpose: bool) {
        let sample = Sample::<T>::new(context, n, COUNT, transpose);
        let (layouts, options) = (Layout::all(n), InverseOptions { transpose, ..Default::default() });
        let alone = slogdet(context, &sample.batch, true);
        for (from, to) in layouts.iter().zip(layouts.iter().cycle().skip(1)) {
            let (mut a, mut out) = (from.upload(context, &sample.batch), to.upload::<T>(context, &[]));
            let mut determinants = fermik::slogdet(context, &from.view(&mut a), true).unwrap();
            assert_eq!(Report::all(context, &determinants), alone);

            let results = &mut determinants.view_mut();
            fermik::inverse_into(context, &from.view(&mut a), &mut to.view(&mut out), results, options)
                .unwrap();
            sample.assert_in(context, to, &out);
            assert!(a.to_vec(context).unwrap() == from.spread(&sample.batch), "the input changed");

            fermik::inverse_in_place(context, &mut from.view(&mut a), results, options).unwrap();
            sample.assert_in(context, from, &a);
            assert_eq!(Report::all(context, &determinants), sample.reports);
        }
    }
    for n in ORDERS {
        check::<f64>(context, n, false);
        check::<f64>(context, n, true);
        check::<fermik::Complex32>(context, n, n % 4 == 0);
    }
}

fn listed_matrices_work(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, n: usize, transpose: bool) {
        let sample = Sample::<T>::new(context, n, COUNT, transpose);
        let ([dense, padded, ..], options) =
            (Layout::all(n), InverseOptions { transpose, ..Default::default() });
        let (mut a, mut out) = (padded.upload(context, &sample.batch), dense.upload::<T>(context, &[]));
        let (from, to) = (padded.addresses(context, &mut a), dense.addresses(context, &mut out));
        for target in [Some(&dense.list(&to)), None] {
            let mut determinants = Determinants::<T>::zeros(context, &[COUNT]).unwrap();
            let results = &mut determinants.view_mut();
            // SAFETY: the lists lead to separate matrices within the two arrays.
            unsafe {
                fermik::inverse_listed(context, n, &padded.list(&from), target, results, options).unwrap()
            };
            assert!(Report::all(context, &determinants).iter().rev().eq(&sample.reports));
        }
        sample.assert_in(context, &dense, &out);
        sample.assert_in(context, &padded, &a);
    }
    ORDERS.into_iter().for_each(|n| each_type!(check(context, n, n % 4 == 0)));
}

fn batch_position_does_not_matter(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, n: usize, widen: bool) {
        let mut batch = Sample::<T>::new(context, n, 35, false).batch;
        // Uneven rows take other paths.
        let mut random = Random(n as u64);
        for matrix in batch.iter_mut().step_by(3) {
            let scales: Vec<_> = (0..n).map(|_| real::<T>(1e4f64.powf(random.uniform()))).collect();
            *matrix = Matrix::from_fn(n, |row, column| matrix.at(row, column) * scales[row]);
        }
        let mut results = |batch: &[Matrix<T>]| -> Vec<_> {
            invert(context, batch, unchecked(widen)).into_iter().zip(slogdet(context, batch, widen)).collect()
        };
        let forward = results(&batch);
        let single: Vec<_> = batch[..7].chunks(1).flat_map(&mut results).collect();
        batch.reverse();
        let backward = results(&batch);
        for (a, b) in forward.iter().zip(backward.iter().rev()).chain(forward.iter().zip(&single)) {
            let (((x, report), alone), ((other, other_report), other_alone)) = (a, b);
            let same =
                same_bits(&x.entries, &other.entries) && report == other_report && alone == other_alone;
            assert!(same, "{}", case::<T>("position", n, widen));
        }
    }
    fn check_both<T: Scalar>(context: &mut Context, n: usize) {
        widenings::<T>().for_each(|widen| check::<T>(context, n, widen));
    }
    [2, 3, 8, 12, 16, 21, 50].into_iter().for_each(|n| each_type!(check_both(context, n)));
}

fn thread_count_does_not_matter(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, n: usize, count: usize) {
        let [(one, one_alone), (many, many_alone)] = [1, 3].map(|threads| {
            context.set_threads(threads).unwrap();
            let sample = Sample::<T>::new(context, n, count, false);
            let alone = slogdet(context, &sample.batch, true);
            (sample, alone)
        });
        assert_eq!((one.reports, one_alone), (many.reports, many_alone));
        assert!(one.inverses.iter().zip(&many.inverses).all(|(a, b)| same_bits(&a.entries, &b.entries)));
    }
    for (n, count) in [(8, 3001), (64, 50), (385, 4), (769, 2)] {
        check::<f64>(context, n, count);
        check::<fermik::Complex32>(context, n, count);
    }
}

fn empty_shapes_work(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context) {
        let one = Report { status: 0, determinant: LogDet { sign: 1.0.into(), log: 0.0 } };
        for (shape, count) in [(&[3, 0, 0][..], 3), (&[0, 0], 1), (&[0, 4, 4], 0), (&[2, 0, 4, 4], 0)] {
            let a = Array::<T>::zeros(context, shape).unwrap();
            let (inverses, determinants) = fermik::inverse(context, &a.view(), Default::default()).unwrap();
            let alone = fermik::slogdet(context, &a.view(), true).unwrap();
            assert_eq!((inverses.shape(), alone.sign.shape()), (shape, &shape[..shape.len() - 2]));
            [determinants, alone]
                .iter()
                .for_each(|all| assert_eq!(Report::all(context, all), vec![one; count]));
        }
    }
    each_type!(check(context));
}

fn one_matrix_can_be_broadcast(context: &mut Context) {
    let a = upload(context, &[Matrix::<f64>::from_rows([[0.0, 2.0], [4.0, 0.0]])]);
    // SAFETY: every item is the array's one matrix.
    let repeated = unsafe { View::from_raw(a.view().as_ptr(), &[9, 2, 2], &[0, 2, 1], a.device()) };
    let (inverses, determinants) = fermik::inverse(context, &repeated, Default::default()).unwrap();
    assert_eq!(inverses.to_vec(context).unwrap(), [0.0, 0.25, 0.5, 0.0].repeat(9));
    assert_eq!(determinants.sign.to_vec(context).unwrap(), [-1.0; 9]);
}

fn bad_shapes_are_refused(context: &mut Context) {
    let zeros = |shape: &[usize]| Array::<f64>::zeros(context, shape).unwrap();
    let (oblong, vector, a, mut out) = (zeros(&[2, 3]), zeros(&[4]), zeros(&[2, 3, 3]), zeros(&[3, 3, 3]));
    let (mut determinants, options) =
        (Determinants::zeros(context, &[5]).unwrap(), InverseOptions::default());
    let results = &mut determinants.view_mut();
    assert!(message(fermik::inverse(context, &oblong.view(), options)).contains("[2, 3]"));
    assert!(message(fermik::slogdet(context, &vector.view(), true)).contains("square"));
    let into = fermik::inverse_into(context, &a.view(), &mut out.view_mut(), results, options);
    assert!(message(into).contains("out has shape [3, 3, 3]"));
    assert!(message(fermik::slogdet_into(context, &a.view(), results, true)).contains("sign has shape [5]"));
}
