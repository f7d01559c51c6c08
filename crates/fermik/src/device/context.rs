//! The resources that calls run with.

use super::counters::Counters;
use super::cuda::{Event, GpuInfo, Queue, Stream};
use super::dense::Pool;
use super::monitor::Watch;
use super::threads::Threads;
use super::{Bytes, Device, Element, Scratch, SimdLevel, View, ViewMut, default_threads};
use crate::Result;
use crate::error::require;

const MAX_THREADS: usize = 4096;

/// A device with its stream, threads and scratch memory. Keep one for each calling thread.
///
/// On a GPU, calls are queued on the context's stream and return early, unless they say that they
/// wait. The stream is CUDA's default one, but for [`Context::on_stream`] and [`Context::set_stream`].
pub struct Context {
    pub(crate) simd: SimdLevel,
    pub(crate) threads: Threads,
    pub(crate) queue: Option<Queue>,
    /// Host memory that all threads of a call share.
    pub(crate) scratch: Scratch,
    /// Whether each kernel is timed and written to the standard error.
    pub(crate) logs: bool,
    pub(crate) pool: Pool,
    pub(crate) watch: Option<Watch>,
    pub(crate) counters: Counters,
}

impl Context {
    /// A context with [`default_threads`] threads, and the widest SIMD level unless `FERMIK_SIMD` names another.
    pub fn new(device: Device) -> Result<Self> {
        let queue = match device {
            Device::Cpu => None,
            Device::Cuda(ordinal) => Some(Queue::new(ordinal)?),
        };
        let threads = Threads::new(default_threads().min(MAX_THREADS));
        Ok(Self { logs: super::trace::is_requested(), ..Self::with(SimdLevel::chosen()?, threads, queue) })
    }

    pub(super) fn with(simd: SimdLevel, threads: Threads, queue: Option<Queue>) -> Self {
        let (scratch, pool) = (Scratch::new(Device::Cpu), Pool::default());
        Self { simd, threads, queue, scratch, logs: false, pool, watch: None, counters: Counters::default() }
    }

    /// The device that calls run on.
    pub fn device(&self) -> Device {
        self.queue.as_ref().map_or(Device::Cpu, Queue::device)
    }

    /// The GPU's name and limits, or `None` on the CPU.
    pub fn gpu(&self) -> Option<&GpuInfo> {
        self.queue.as_ref().map(Queue::info)
    }

    /// The number of host threads, the caller's included.
    pub fn threads(&self) -> usize {
        self.threads.count()
    }

    /// Sets the number of host threads. Results do not depend on it.
    pub fn set_threads(&mut self, count: usize) -> Result<()> {
        require!(
            (1..=MAX_THREADS).contains(&count),
            "the thread count is {count}; it must be from 1 to {MAX_THREADS}"
        );
        if count != self.threads() {
            self.threads = Threads::new(count);
        }
        Ok(())
    }

    /// The instruction set of the CPU kernels.
    pub fn simd(&self) -> SimdLevel {
        self.simd
    }

    /// Uses another instruction set, to test or compare it.
    pub fn set_simd(&mut self, level: SimdLevel) {
        self.simd = level;
    }

    /// Uses only what an older GPU offers, to test or compare it. `architecture` is 75 for sm_75.
    pub fn limit_architecture(&mut self, architecture: u32) -> Result<()> {
        self.queue.as_mut().map_or(Ok(()), |queue| queue.limit_architecture(architecture))
    }

    /// Whether a GPU times a few launches for each new shape. It starts on, unless `FERMIK_TUNE` is 0.
    /// Results do not depend on it.
    pub fn set_tuning(&mut self, is_on: bool) {
        self.queue.iter_mut().for_each(|queue| queue.set_tuning(is_on));
    }

    /// Runs `work` with its GPU calls queued on `stream`, after the context's earlier work.
    pub fn on_stream<R>(&mut self, stream: Stream, work: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let Some(queue) = &mut self.queue else { return work(self) };
        let previous = queue.switch_to(stream)?;
        let result = work(self);
        let restored = self.queue.as_mut().map(|queue| queue.switch_to(previous)).transpose();
        result.and_then(|value| restored.map(|_| value))
    }

    /// Queues all later GPU calls on `stream`, after the context's earlier work.
    pub fn set_stream(&mut self, stream: Stream) -> Result<()> {
        self.queue.as_mut().map_or(Ok(()), |queue| queue.switch_to(stream).map(drop))
    }

    /// Waits until the context's work has finished.
    pub fn synchronize(&self) -> Result<()> {
        self.queue.as_ref().map_or(Ok(()), Queue::synchronize)
    }

    /// Marks the end of the context's work so far. It is `None` on the CPU, where that has finished.
    pub fn event(&self) -> Result<Option<Event>> {
        self.queue.as_ref().map(Queue::event).transpose()
    }

    /// Copies between contiguous arrays of one shape, each on the host or on this device. It waits
    /// if either is on the host.
    pub fn copy<T: Element>(&self, from: &View<'_, T>, to: &mut ViewMut<'_, T>) -> Result<()> {
        let place = |device| if device == Device::Cpu { device } else { self.device() };
        from.require_contiguous("the source", place(from.device()), from.shape())?;
        to.require_contiguous("the destination", place(to.device()), from.shape())?;
        if from.is_empty() {
            return Ok(());
        }
        let on_host = [from.device(), to.device()].map(|device| device == Device::Cpu);
        // SAFETY: both views are contiguous and equally long, and a mutable one overlaps no other.
        unsafe {
            match &self.queue {
                Some(queue) if on_host != [true; 2] => {
                    queue.copy(from.as_ptr(), to.as_mut_ptr(), from.len())?;
                }
                _ => from.as_ptr().copy_to_nonoverlapping(to.as_mut_ptr(), from.len()),
            }
        }
        if on_host[0] != on_host[1] { self.synchronize() } else { Ok(()) }
    }

    /// The elements of a contiguous array, once the context's earlier work has finished.
    pub fn to_vec<T: Element>(&self, view: &View<'_, T>) -> Result<Vec<T>> {
        Bytes::of::<T>(view.shape()).require_on_host("a copy of an array")?;
        let mut data = vec![T::zeroed(); view.len()];
        self.copy(view, &mut ViewMut::new(&mut data, view.shape())?)?;
        Ok(data)
    }

    /// Addresses at which kernels find small host `lists` until the next such call: their own, or
    /// those of copies on the GPU.
    #[inline(always)]
    pub(crate) fn share_lists<T: Element, const N: usize>(
        &mut self,
        lists: [&[T]; N],
    ) -> Result<[*const T; N]> {
        let Some(queue) = &mut self.queue else { return Ok(lists.map(<[T]>::as_ptr)) };
        let joined = lists.concat();
        let mut next = queue.lists.reserve(joined.len())?;
        if !joined.is_empty() {
            // SAFETY: the room was just reserved, and the driver reads pageable memory before it returns.
            unsafe { queue.copy(joined.as_ptr(), next, joined.len())? };
        }
        Ok(lists.map(|list| {
            next = next.wrapping_add(list.len());
            next.wrapping_sub(list.len()).cast_const()
        }))
    }

    /// [`Self::share_lists`] for one list.
    pub(crate) fn share<T: Element>(&mut self, data: &[T]) -> Result<*const T> {
        Ok(self.share_lists([data])?[0])
    }

    /// Frees the temporary matrices that earlier calls have left for reuse.
    pub fn release_temporaries(&self) {
        self.pool.clear();
    }

    /// The queue of a context that is known to have a GPU.
    pub(crate) fn gpu_queue(&mut self) -> &mut Queue {
        self.queue.as_mut().expect("the context has a GPU")
    }

    pub(crate) fn queue(&self) -> Option<&Queue> {
        self.queue.as_ref()
    }
}
