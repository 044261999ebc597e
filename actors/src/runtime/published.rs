//! State that one actor writes and any may read. A publisher cannot be cloned, so each value has one writer.

use fleetwright_engine::labels::Symbol;
use imbl::OrdMap;
use tokio::sync::watch;

#[derive(Default)]
pub struct Publisher<T>(watch::Sender<T>);

impl<T> Publisher<T> {
    pub fn new(value: T) -> Self {
        Self(watch::Sender::new(value))
    }

    pub fn subscribe(&self) -> Subscriber<T> {
        Subscriber(self.0.subscribe())
    }

    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.0.borrow())
    }

    pub fn update(&self, change: impl FnOnce(&mut T)) {
        self.0.send_modify(change);
    }

    /// As [`Self::update`], with a result.
    pub fn update_with<R: Default>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut result = R::default();
        self.update(|value| result = change(value));
        result
    }

    /// Returns whether that is a change.
    pub fn replace(&self, new: T) -> bool
    where
        T: PartialEq,
    {
        self.0.send_if_modified(|held| std::mem::replace(held, new) != *held)
    }
}

/// It keeps the last value once the publisher is gone.
pub struct Subscriber<T>(watch::Receiver<T>);

impl<T> Clone for Subscriber<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Subscriber<T> {
    pub fn get(&self) -> T
    where
        T: Clone,
    {
        self.read(T::clone)
    }

    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.0.borrow())
    }
}

/// A map in which the actor of each object publishes the entry with that object's name.
pub struct PublishedMap<V>(watch::Sender<OrdMap<Symbol, V>>);

impl<V> Default for PublishedMap<V> {
    fn default() -> Self {
        Self(watch::Sender::new(OrdMap::new()))
    }
}

impl<V: Clone> PublishedMap<V> {
    pub fn subscribe(&self) -> Subscriber<OrdMap<Symbol, V>> {
        Subscriber(self.0.subscribe())
    }

    pub fn publisher_of(&self, name: &Symbol) -> EntryPublisher<V> {
        EntryPublisher { map: self.0.clone(), name: name.clone() }
    }
}

/// Writes one entry, which goes when this is dropped.
pub struct EntryPublisher<V: Clone> {
    map: watch::Sender<OrdMap<Symbol, V>>,
    name: Symbol,
}

impl<V: Clone> EntryPublisher<V> {
    pub fn get(&self) -> Option<V> {
        self.map.borrow().get(&self.name).cloned()
    }

    pub fn update(&self, change: impl FnOnce(&mut V))
    where
        V: Default,
    {
        self.map.send_modify(|map| change(map.entry(self.name.clone()).or_default()));
    }

    pub fn clear(&self) {
        self.map.send_if_modified(|map| map.remove(&self.name).is_some());
    }
}

impl<V: Clone> Drop for EntryPublisher<V> {
    fn drop(&mut self) {
        self.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subscriber_has_the_last_value_even_after_its_publisher() {
        let publisher = Publisher::new(1);
        let subscriber = publisher.subscribe();
        assert_eq!([publisher.replace(1), publisher.replace(2)], [false, true]);
        drop(publisher);
        assert_eq!(subscriber.get(), 2);
    }

    #[test]
    fn an_entry_goes_with_its_publisher_and_leaves_the_others() {
        let map = PublishedMap::<u32>::default();
        let (one, other) = (map.publisher_of(&"one".into()), map.publisher_of(&"other".into()));
        one.update(|count| *count += 1);
        other.update(|count| *count += 2);
        drop(one);
        assert_eq!(Vec::from_iter(map.subscribe().get()), [("other".into(), 2)]);
    }
}
