//! A value that a grant can replace while other threads still use the old one.

use std::{ops::Deref, sync::OnceLock};

/// Dereferences to the newest value. Older ones are kept, so a reader needs no lock.
pub struct Latest<T> {
    value: T,
    next: OnceLock<Box<Self>>,
}

impl<T> Latest<T> {
    /// Makes `value` the newest.
    pub fn set(&self, value: T) {
        let (mut last, mut new) = (self, Box::new(Self::from(value)));
        while let Err(refused) = last.next.set(new) {
            (last, new) = (last.next.wait(), refused);
        }
    }
}

impl<T> From<T> for Latest<T> {
    fn from(value: T) -> Self {
        Self { value, next: OnceLock::new() }
    }
}

impl<T> Deref for Latest<T> {
    type Target = T;

    fn deref(&self) -> &T {
        let mut last = self;
        while let Some(next) = last.next.get() {
            last = next;
        }
        &last.value
    }
}
