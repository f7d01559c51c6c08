//! Copying chosen items of an array, along its first axis.

use super::cuda::{Launch, Program};
use super::{Array, Context, Element};
use crate::Result;

/// Words of an item that one block copies, and its threads.
const CHUNK_WORDS: usize = 1 << 12;
const THREADS: usize = 256;

pub(crate) fn program() -> Program {
    Program::new("gather", &[include_str!("gather.cu")])
}

impl<T: Element> Array<T> {
    /// Copies items of `source` into this array, as (to, from) pairs.
    ///
    /// # Safety
    /// Both arrays must be on the context's device and hold those items, of one size in whole 64-bit
    /// words. Nothing else may use the items that are written, and none of them may be a source.
    pub(crate) unsafe fn copy_items(
        &self,
        context: &mut Context,
        source: &Self,
        pairs: &[[u32; 2]],
    ) -> Result<()> {
        let words = self.shape()[1..].iter().product::<usize>() * size_of::<T>() / size_of::<u64>();
        let shared = context.share(pairs)?;
        let Some(queue) = context.queue() else {
            return context.threads.for_each(pairs.iter(), |&[to, from], _| {
                let item = |array: &Self, index: u32| {
                    array.pointer().cast::<u64>().wrapping_add(index as usize * words)
                };
                // SAFETY: the caller's promise.
                unsafe { item(self, to).copy_from_nonoverlapping(item(source, from), words) };
                Ok(())
            });
        };
        #[repr(C)]
        struct Arguments<T>(*mut T, *const T, *const [u32; 2], usize, usize);
        let blocks = pairs.len() * words.div_ceil(CHUNK_WORDS);
        let launch =
            Launch { program: &program(), kernel: c"copy_items", blocks, threads: THREADS, shared: 0 };
        // SAFETY: the caller's promise.
        unsafe {
            queue.launch(launch, &Arguments(self.pointer(), source.pointer(), shared, words, CHUNK_WORDS))
        }
    }
}
