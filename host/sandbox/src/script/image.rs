//! What compiling a script did to the JavaScript engine's memory, to be done again in each fresh instance.

use wasmtime::{Result, Store, component::Instance};

use crate::guest::ComponentState;

/// Memory is compared in blocks of this many bytes.
const BLOCK: usize = 128;

/// An instance's memory above its stack.
pub struct Memory {
    start: u32,
    bytes: Vec<u8>,
}

/// Runs of bytes, each with its offset.
pub struct Image(Vec<(u32, Vec<u8>)>);

impl Memory {
    pub async fn read(store: &mut Store<ComponentState>, instance: Instance) -> Result<Self> {
        // The limit on what a guest hands over is for responses. This is within the rule's limit on memory.
        store.set_hostcall_fuel(usize::MAX);
        let save = instance.get_typed_func::<(), ((u32, Vec<u8>),)>(&mut *store, "save")?;
        let ((start, bytes),) = save.call_async(store, ()).await?;
        Ok(Self { start, bytes })
    }
}

impl Image {
    /// All that the memory has grown by is kept, even zeros, so that restoring it grows the memory as much.
    pub fn between(before: &Memory, after: &Memory) -> Self {
        let mut runs: Vec<(u32, Vec<u8>)> = Vec::new();
        let mut old_blocks = before.bytes.chunks(BLOCK);
        for (block, offset) in after.bytes.chunks(BLOCK).zip((after.start..).step_by(BLOCK)) {
            match runs.last_mut() {
                _ if old_blocks.next() == Some(block) => {}
                Some((start, run)) if *start as usize + run.len() == offset as usize => run.extend(block),
                _ => runs.push((offset, block.to_vec())),
            }
        }
        runs.iter_mut().for_each(|(_, run)| run.shrink_to_fit());
        Self(runs)
    }

    pub async fn restore(&self, store: &mut Store<ComponentState>, instance: Instance) -> Result<()> {
        let restore = instance.get_typed_func::<(&[(u32, Vec<u8>)],), ()>(&mut *store, "restore")?;
        restore.call_async(store, (&self.0,)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_holds_the_blocks_that_changed_and_all_that_was_added() {
        let before = Memory { start: 1024, bytes: vec![0; 5 * BLOCK] };
        let mut after = Memory { start: 1024, bytes: vec![0; 7 * BLOCK] };
        [1, 2 * BLOCK - 1, 3 * BLOCK].into_iter().for_each(|index| after.bytes[index] = 1);
        let run = |first: usize, end: usize| {
            (1024 + (first * BLOCK) as u32, after.bytes[first * BLOCK..end * BLOCK].to_vec())
        };
        assert_eq!(Image::between(&before, &after).0, [run(0, 2), run(3, 4), run(5, 7)]);
    }
}
