//! Python's `random.Random`, so that a seed picks here what it picked under Ansible.

use anyhow::{Result, ensure};
use aws_lc_rs::digest::{SHA512, digest};
use muster_values::Value;
use muster_values::limits::ensure_fits;
use num_bigint::{BigInt, Sign};
use rand_mt::Mt;

pub enum Random {
    Seeded(Box<Mt>),
    System,
}

impl Random {
    pub fn new(seed: Option<&Value>) -> Self {
        let Some(seed) = seed else { return Self::System };
        let big_endian = match seed.as_int() {
            Some(number) => number.unsigned_abs().to_be_bytes().to_vec(),
            None => {
                let text = seed.to_string().into_bytes();
                [&text, digest(&SHA512, &text).as_ref()].concat()
            }
        };
        let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u32::from(byte));
        let mut key: Vec<u32> = big_endian.rchunks(4).map(word).collect();
        while key.len() > 1 && key.last() == Some(&0) {
            key.pop();
        }
        Self::Seeded(Box::new(Mt::new_with_key(key)))
    }

    fn bits(&mut self, count: u32) -> Result<u64> {
        let word = match self {
            Self::Seeded(twister) => twister.next_u32(),
            Self::System => u32::from_le_bytes(
                aws_lc_rs::rand::generate(&aws_lc_rs::rand::SystemRandom::new())?.expose(),
            ),
        };
        match count.checked_sub(32).filter(|more| *more > 0) {
            Some(more) => Ok(u64::from(word) | self.bits(more)? << 32),
            None => Ok(u64::from(word >> (32 - count))),
        }
    }

    pub fn below(&mut self, limit: u64) -> Result<u64> {
        ensure!(limit > 0, "there is nothing to choose from");
        loop {
            let number = self.bits(u64::BITS - limit.leading_zeros())?;
            if number < limit {
                return Ok(number);
            }
        }
    }

    /// Python fills such a number from its low end, 32 bits at a time.
    pub fn below_large(&mut self, limit: &BigInt) -> Result<BigInt> {
        ensure!(limit.sign() == Sign::Plus, "there is nothing to choose from");
        loop {
            let mut number = BigInt::ZERO;
            for shift in (0..limit.bits()).step_by(32) {
                let count = (limit.bits() - shift).min(32);
                number |= BigInt::from(self.bits(count.try_into()?)?) << shift;
            }
            if number < *limit {
                return Ok(number);
            }
        }
    }

    pub fn choose<T: Clone>(&mut self, items: &[T]) -> Result<T> {
        Ok(items[self.below(items.len() as u64)? as usize].clone())
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) -> Result<()> {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last as u64 + 1)? as usize);
        }
        Ok(())
    }

    pub fn text(&mut self, length: usize, alphabet: &str) -> Result<String> {
        ensure_fits(length, 64)?;
        let alphabet: Vec<char> = alphabet.chars().collect();
        (0..length).map(|_| self.choose(&alphabet)).collect()
    }
}
