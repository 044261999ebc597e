//! Seeded choices, for what makes random cases and scenarios.

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;

pub trait Dice {
    fn rng(&mut self) -> &mut Xoshiro256PlusPlus;

    fn chance(&mut self, percent: u32) -> bool {
        self.rng().random_ratio(percent, 100)
    }

    fn one<T: Clone>(&mut self, all: &[T]) -> T {
        all[self.rng().random_range(0..all.len())].clone()
    }

    fn some<T: Copy>(&mut self, all: &[T], least: usize) -> Vec<T> {
        let count = self.rng().random_range(least..=all.len());
        all.sample(self.rng(), count).copied().collect()
    }
}
