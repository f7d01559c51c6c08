//! mpi4py's communicators as the core's ranks.

use fermik::{Collective, Error};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTypeInfo, ffi};

use crate::Object;
use crate::contexts::limit_default_threads;
use crate::errors::{ArgumentError, exception};
use crate::package::imported;

/// It calls only mpi4py's compiled methods. They let go of the GIL while they wait, and run no Python code in
/// which Ctrl-C could keep one rank out of an operation.
struct Communicator {
    rank: usize,
    size: usize,
    comm: Py<PyAny>,
    /// The module `mpi4py.MPI`.
    mpi: Py<PyAny>,
}

impl Communicator {
    /// Lends `values` to an `operation`, as a message of the MPI type with the name `element`.
    fn exchange<T>(
        &self,
        (values, element): (&mut [T], &str),
        operation: impl for<'py> FnOnce(&Object<'py>, (Object<'py>, Object<'py>)) -> PyResult<Object<'py>>,
    ) -> fermik::Result<()> {
        /// Python's `PyBUF_WRITE`.
        const WRITABLE: i32 = 0x200;
        Python::attach(|py| {
            let (first, bytes) = (values.as_mut_ptr().cast(), size_of_val(values) as isize);
            // SAFETY: the memory is borrowed mutably, and mpi4py's blocking calls do not keep the view.
            let view = unsafe {
                Bound::from_owned_ptr_or_err(py, ffi::PyMemoryView_FromMemory(first, bytes, WRITABLE))
            }?;
            operation(self.comm.bind(py), (view, self.mpi.bind(py).getattr(element)?)).map(drop)
        })
        .map_err(|error| Error::Device(format!("the communicator failed: {error}")))
    }
}

impl Collective for Communicator {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn sum(&self, values: &mut [f64]) -> fermik::Result<()> {
        self.exchange((values, "DOUBLE"), |comm, message| {
            comm.call_method1("Allreduce", (self.mpi.getattr(comm.py(), "IN_PLACE")?, message))
        })
    }

    fn broadcast(&self, bytes: &mut [u8], root: usize) -> fermik::Result<()> {
        self.exchange((bytes, "BYTE"), |comm, message| comm.call_method1("Bcast", (message, root)))
    }
}

/// The ranks of a communicator that nobody else uses, or of this process alone.
#[pyclass(frozen, module = "fermik._native")]
pub struct Ranks {
    pub inner: fermik::Ranks,
    /// The `threading.RLock` of the thread that is using them.
    turn: Py<PyAny>,
}

#[pymethods]
impl Ranks {
    #[new]
    fn new(py: Python<'_>, comm: Option<Object<'_>>) -> PyResult<Self> {
        let inner = match comm {
            None => fermik::Ranks::default(),
            Some(comm) => {
                let (rank, size) = (comm.getattr("rank")?.extract()?, comm.getattr("size")?.extract()?);
                let (comm, mpi) = (comm.unbind(), py.import("mpi4py.MPI")?.into_any().unbind());
                let ranks = fermik::Ranks::new(Communicator { rank, size, comm, mpi }).map_err(exception)?;
                limit_default_threads(ranks.default_threads().map_err(exception)?);
                ranks
            }
        };
        Ok(Self { inner, turn: imported!(py, "threading", "RLock")?.call0()?.unbind() })
    }

    #[getter]
    fn rank(&self) -> usize {
        self.inner.rank()
    }

    #[getter]
    fn size(&self) -> usize {
        self.inner.size()
    }

    /// Calls `work()`. If it raises on one rank, the others raise `RankError`.
    #[pyo3(name = "together")]
    fn call_together<'py>(&self, work: &Object<'py>) -> PyResult<Object<'py>> {
        self.together(work.py(), || work.call0())
    }

    /// The `data` of rank 0.
    fn broadcast(&self, data: &[u8]) -> PyResult<Vec<u8>> {
        self.inner.bytes_from(data.to_vec(), 0).map_err(exception)
    }
}

impl Ranks {
    /// [`fermik::Ranks::together`] for work that needs the GIL. The failing rank keeps its own exception.
    pub fn together<R>(&self, py: Python<'_>, work: impl FnOnce() -> PyResult<R>) -> PyResult<R> {
        if self.size() == 1 {
            return work();
        }
        let (turn, mut raised) = (self.turn.bind(py), None);
        let is_free = turn.call_method1("acquire", (false,))?.is_truthy()?;
        // A second thread waits for its turn, so that it can tell the other ranks of the mistake.
        if !is_free {
            turn.call_method0("acquire")?;
        }
        let outcome = self.inner.together(|| {
            let clash = "two threads use one communicator at once; give each its own, from comm.Dup()";
            let outcome = if is_free { work() } else { Err(ArgumentError::new_err(clash)) };
            outcome.map_err(|error| Error::Device(raised.insert(error).to_string()))
        });
        turn.call_method0("release")?;
        outcome.map_err(|error| raised.unwrap_or_else(|| exception(error)))
    }
}

pub type Positional<'py> = Bound<'py, PyTuple>;
pub type Keywords<'py> = Bound<'py, PyDict>;
pub type Made<'py, T> = PyResult<Bound<'py, T>>;

/// `T.maker(ranks, *arguments, **keywords)` on the ranks of `comm`, so that even a bad argument ends them all.
pub fn make_on<'py, T: PyTypeInfo>(
    maker: &str,
    comm: Option<Object<'py>>,
    arguments: Positional<'py>,
    keywords: Option<Keywords<'py>>,
) -> Made<'py, T> {
    let py = arguments.py();
    let ranks = imported!(py, "fermik._ranks", "of")?.call1((comm,))?;
    let arguments = PyTuple::new(py, [ranks.clone()].into_iter().chain(arguments).collect::<Vec<_>>())?;
    let make = || py.get_type::<T>().call_method(maker, arguments, keywords.as_ref());
    Ok(ranks.cast::<Ranks>()?.get().together(py, make)?.cast_into()?)
}
