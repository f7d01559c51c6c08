//! `fermik._native`: it converts Python's arguments, and holds no numerical logic.
//!
//! An operation makes a [`call::Call`], asks it for its arrays, runs, and returns the results:
//!
//! ```text
//! let mut call = Call::new(Library::of(r)?, device)?;
//! let r = call.input::<f64>("r", r, Order::Any)?;
//! let mut values = call.output::<f64>(&shape)?;
//! let (r_view, mut values_view) = (r.view(), values.view_mut());
//! call.run(move |context| operation(context, &r_view, &mut values_view))?;
//! call.result(values)
//! ```

mod arguments;
mod arrays;
mod call;
mod contexts;
mod errors;
mod given;
mod gwbse;
mod inverse;
mod lock;
mod matrix_list;
mod monitor;
mod multigrid;
mod orbitals;
mod package;
mod pending;
mod ranks;
mod ratios;
mod steps;
mod storage;
mod update;
mod walkers;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::contexts::{devices, get_num_threads, order_after_default_stream, set_num_threads};
    #[pymodule_export]
    use crate::gwbse::{
        Bse, Tensor, dielectric, gw_defaults, multiply_right, oscillator_strengths, quasi_particles,
        release_temporaries, rpa_energy, self_energy, transform, weighted_gram,
    };
    #[pymodule_export]
    use crate::inverse::{inverse, slogdet};
    #[pymodule_export]
    use crate::multigrid::Prolongator;
    #[pymodule_export]
    use crate::orbitals::Orbitals;
    #[pymodule_export]
    use crate::pending::release_finished;
    #[pymodule_export]
    use crate::ranks::Ranks;
    #[pymodule_export]
    use crate::update::{
        add_to_columns, excitation_ratios, excite, replace_columns, replace_rows, residual, update_counts,
    };
    #[pymodule_export]
    use crate::walkers::Walkers;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Fills the cells that the libraries would fill on first use, for the reason given at `package::kept`.
    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::errors::load_exceptions(module.py());
        numpy::npyffi::is_numpy_2(module.py());
        Ok(())
    }
}

/// Any Python object.
type Object<'py> = Bound<'py, PyAny>;
