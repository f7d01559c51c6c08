//! Inverses of host arrays on the context's device.

use fermik::{
    Complex32, Complex64, Context, Determinants, Device, InverseOptions, Scalar, Status, View, ViewMut,
};

use crate::harness::{Suite, add, message};
use crate::inverse_matrix::*;

pub fn register(suite: &mut Suite) {
    add!(
        suite.each_device,
        &[],
        staged_results_are_those_of_the_device,
        staged_batches_of_many_chunks_work,
        staged_failures_and_odd_shapes_are_handled
    );
}

fn host() -> Context {
    Context::new(Device::Cpu).unwrap()
}

/// Matrices in host memory, as the steps between them, their rows and their columns.
#[derive(Clone, Copy, Debug)]
struct Strides([isize; 3]);

impl Strides {
    /// Contiguous; padded rows; column-major; and reversed with gaps.
    fn all(n: usize) -> [Self; 4] {
        let n = n as isize;
        [[n * n, n, 1], [n * (n + 1) + 3, n + 1, 1], [n * n, 1, n], [-2 * n * n, -2 * n, -2]].map(Self)
    }

    /// Memory with the batch in this layout and zeros between, and where the batch starts in it.
    fn spread<T: Scalar>(self, batch: &[Matrix<T>]) -> (Vec<T>, usize) {
        let (n, [item_step, row_step, column_step]) = (batch[0].n, self.0);
        let mut flat = vec![T::zero(); batch.len() * item_step.unsigned_abs()];
        let start = if item_step < 0 { flat.len() - 1 } else { 0 };
        for (item, matrix) in (0..).zip(batch) {
            for (index, &value) in (0..).zip(&matrix.entries) {
                let offset =
                    item * item_step + index / n as isize * row_step + index % n as isize * column_step;
                flat[start.strict_add_signed(offset)] = value;
            }
        }
        (flat, start)
    }

    fn view<'a, T: Scalar>(
        self,
        (flat, start): &'a mut (Vec<T>, usize),
        shape: [usize; 3],
    ) -> ViewMut<'a, T> {
        // SAFETY: `spread` has placed every index of the batch in the vector, each at its own place.
        unsafe { ViewMut::from_raw(flat.as_mut_ptr().add(*start), &shape, &self.0, Device::Cpu) }
    }
}

/// Every staged call must give the bits that the same call gives for arrays on the device.
fn compare<T: Scalar>(
    context: &mut Context,
    n: usize,
    count: usize,
    [from, to]: [Strides; 2],
    options: InverseOptions,
) {
    let (mut random, shape, host) = (Random(n as u64), [count, n, n], host());
    let mut batch: Vec<_> = (0..count).map(|_| random.matrix::<T>(n)).collect();
    batch[count - 2].entries[..n].fill(T::zero());
    let case = case::<T>(&format!("{from:?} to {to:?}"), n, options.widen);
    let (mut inverses, reports): (Vec<_>, Vec<_>) = invert(context, &batch, options).into_iter().unzip();
    assert_eq!(reports[count - 2].status, Status::Singular as i32);
    let (mut a, mut out) = (from.spread(&batch), to.spread(&batch));

    let mut found = Determinants::zeros(&host, &[count]).unwrap();
    fermik::inverse_staged(
        context,
        &from.view(&mut a, shape),
        &mut to.view(&mut out, shape),
        &mut found.view_mut(),
        options,
    )
    .unwrap();
    assert!(same_bits(&out.0, &to.spread(&inverses).0) && Report::all(&host, &found) == reports, "{case}");

    let mut found = Determinants::zeros(&host, &[count]).unwrap();
    fermik::slogdet_staged(context, &from.view(&mut a, shape), &mut found.view_mut(), options.widen).unwrap();
    assert!(Report::all(&host, &found) == slogdet(context, &batch, options.widen), "{case}");

    fermik::inverse_staged_in_place(context, &mut from.view(&mut a, shape), &mut found.view_mut(), options)
        .unwrap();
    for item in (0..count).filter(|&item| reports[item].status != Status::Good as i32) {
        inverses[item] = batch[item].clone();
    }
    assert!(same_bits(&a.0, &from.spread(&inverses).0) && Report::all(&host, &found) == reports, "{case}");
}

fn staged_results_are_those_of_the_device(context: &mut Context) {
    for n in [3, 50, 170] {
        let layouts = Strides::all(n);
        for index in 0..layouts.len() {
            let pair = [layouts[index], layouts[(index + 1) % layouts.len()]];
            let options = InverseOptions { transpose: index % 2 == 0, widen: index < 2, check: false };
            compare::<f32>(context, n, 3, pair, options);
            compare::<Complex64>(context, n, 3, pair, options);
        }
    }
}

/// More chunks than slots, with a short last one.
fn staged_batches_of_many_chunks_work(context: &mut Context) {
    let [dense, padded, ..] = Strides::all(16);
    compare::<f64>(context, 16, 22_001, [dense, padded], unchecked(true));
    compare::<Complex32>(context, 300, 70, [Strides::all(300)[0]; 2], unchecked(true));
}

fn staged_failures_and_odd_shapes_are_handled(context: &mut Context) {
    let (host, options) = (host(), InverseOptions::default());
    let mut run = |entries: &[f64], shape: [usize; 3], out_shape: [usize; 3]| {
        let (mut out, mut found) = (entries.to_vec(), Determinants::zeros(&host, &shape[..1]).unwrap());
        let (a, out) = (View::new(entries, &shape)?, &mut ViewMut::new(&mut out, &out_shape)?);
        fermik::inverse_staged(context, &a, out, &mut found.view_mut(), options)?;
        found.sign.to_vec(&host)
    };
    assert_eq!(run(&[], [2, 0, 0], [2, 0, 0]).unwrap(), [1.0; 2]);
    assert!(run(&[], [0, 4, 4], [0, 4, 4]).unwrap().is_empty());
    assert!(message(run(&[2.0, 0.0], [2, 1, 1], [2, 1, 1])).starts_with("matrix 1 is singular"));
    assert!(message(run(&[2.0, 1.0], [2, 1, 1], [1, 2, 1])).starts_with("out has shape"));

    let mut a = upload(context, &[Matrix::<f64>::from_rows([[2.0]])]);
    let mut found = Determinants::zeros(&host, &[1]).unwrap();
    let result = fermik::inverse_staged_in_place(context, &mut a.view_mut(), &mut found.view_mut(), options);
    assert_eq!(result.is_ok(), context.device() == Device::Cpu, "only host arrays are staged");
}
