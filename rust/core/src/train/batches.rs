//! Batches drawn from shuffled epochs.

use rand::seq::SliceRandom;

use crate::compute::buffer::zeros;
use crate::random::{Key, Purpose};

/// Cuts an endless run of shuffled epochs into batches of one size.
///
/// A batch follows from the seed and its number alone.
pub struct Batches {
    key: Key,
    size: usize,
    epoch: Option<u64>,
    order: Vec<u32>,
    rows: Vec<u32>,
}

impl Batches {
    /// Batches of `size` out of `rows` rows, or of all of them if there are no more than that.
    pub fn new(rows: usize, size: usize, seed: u64) -> Self {
        let size = size.clamp(1, rows);
        Self {
            key: Key::new(seed, Purpose::Epoch),
            size,
            epoch: None,
            order: zeros(rows),
            rows: (0..size as u32).collect(),
        }
    }

    /// The rows in a batch.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The rows in the set.
    pub fn total(&self) -> usize {
        self.order.len()
    }

    /// The rows of batch `number`.
    pub fn get(&mut self, number: u64) -> &[u32] {
        let total = self.total() as u64;
        if self.size < self.total() {
            self.rows.clear();
            while self.rows.len() < self.size {
                let position = number * self.size as u64 + self.rows.len() as u64;
                self.enter(position / total);
                self.rows.extend(
                    self.order[(position % total) as usize..]
                        .iter()
                        .take(self.size - self.rows.len()),
                );
            }
        }
        &self.rows
    }

    fn enter(&mut self, epoch: u64) {
        if self.epoch.replace(epoch) != Some(epoch) {
            self.order.iter_mut().zip(0..).for_each(|(row, index)| *row = index);
            self.order.shuffle(&mut self.key.at(epoch).rng());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Batches;

    #[test]
    fn every_epoch_holds_each_row_once_and_any_batch_can_come_first() {
        let mut batches = Batches::new(10, 4, 7);
        let stream: Vec<u32> = (0..5).flat_map(|number| batches.get(number).to_vec()).collect();
        assert_ne!(stream[..10], stream[10..]);
        assert_eq!(Batches::new(10, 4, 7).get(2), &stream[8..12]);
        for epoch in stream.chunks(10) {
            let mut rows = epoch.to_vec();
            rows.sort_unstable();
            assert_eq!(rows, (0..10).collect::<Vec<_>>());
        }
    }
}
