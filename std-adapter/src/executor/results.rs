//! What comes back from calls: the parts that were asked for, as host arrays.

use std::ops::Deref;

use super::space::in_words;
use super::{Backend, ExecutorError};
use crate::{Array, BoxError, Nested};

/// The results of some calls, in one flat list. It derefs to a slice.
///
/// A tuple result adds each of its items, and any other result adds itself, even if it is none.
#[derive(Debug)]
pub struct Results(pub(super) Vec<Nested<Array>>);

impl Results {
    /// The only result.
    #[inline]
    pub fn into_single(mut self) -> Result<Nested<Array>, ExecutorError> {
        match self.0.len() {
            1 => Ok(self.0.swap_remove(0)),
            count => Err(ExecutorError::NotSingle { found: format!("{count} results") }),
        }
    }

    /// The only result, which is an array.
    #[inline]
    pub fn into_array(self) -> Result<Array, ExecutorError> {
        match self.into_single()? {
            Nested::Leaf(array) => Ok(array),
            other => Err(ExecutorError::NotSingle { found: in_words(&other) }),
        }
    }
}

impl Deref for Results {
    type Target = [Nested<Array>];

    fn deref(&self) -> &[Nested<Array>] {
        &self.0
    }
}

impl IntoIterator for Results {
    type Item = Nested<Array>;
    type IntoIter = std::vec::IntoIter<Nested<Array>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

#[derive(Debug)]
pub(super) enum Selection<'a> {
    All,
    Indices(Vec<usize>),
    Keys(Vec<&'a str>),
}

impl Selection<'_> {
    /// What is asked for of `result`, or why it is not there.
    pub(super) fn apply<T: Clone>(&self, result: Nested<T>) -> Result<Nested<T>, String> {
        match (self, &result) {
            (Self::All, _) => Ok(result),
            (Self::Indices(indices), _) => {
                let items = match &result {
                    Nested::Tuple(items) => &items[..],
                    other => std::slice::from_ref(other),
                };
                let item = |&index: &usize| {
                    let lacks = || format!("there is no index {index} in {}", in_words(&result));
                    items.get(index).cloned().ok_or_else(lacks)
                };
                indices.iter().map(item).collect::<Result<_, _>>().map(Nested::Tuple)
            }
            (Self::Keys(keys), Nested::Dict(items)) => {
                let entry = |(place, &key): (usize, &&str)| match result.get(key) {
                    _ if keys[..place].contains(&key) => Err(format!("{key:?} is asked for twice")),
                    Some(value) => Ok((key.to_owned(), value.clone())),
                    None => {
                        let known: Vec<_> = items.iter().map(|(key, _)| key).collect();
                        Err(format!("the result has no key {key:?}; it has {known:?}"))
                    }
                };
                keys.iter().enumerate().map(entry).collect::<Result<_, _>>().map(Nested::Dict)
            }
            (Self::Keys(_), other) => {
                Err(format!("keys are asked for, and the result is {}", in_words(other)))
            }
        }
    }
}

/// Brings `result` to the host, and adds it to the flat list.
pub(super) fn gather<B: Backend>(
    backend: &B,
    mut result: Nested<B::Tensor<'_>>,
    squeeze: bool,
    list: &mut Vec<Nested<Array>>,
) -> Result<(), BoxError> {
    drop_none_entries(&mut result);
    let mut add = |item| {
        // An array is large, so the usual result is not passed through the general walk.
        match item {
            Nested::Leaf(tensor) => list.push(Nested::Leaf(download(backend, tensor, squeeze)?)),
            other => list.push(other.try_map(|tensor| download(backend, tensor, squeeze))?),
        }
        Ok(())
    };
    match result {
        Nested::Tuple(items) => items.into_iter().try_for_each(add),
        other => add(other),
    }
}

#[inline]
fn download<B: Backend>(
    backend: &B,
    tensor: B::Tensor<'_>,
    squeeze: bool,
) -> Result<Array, BoxError> {
    let mut downloaded = backend.download(tensor);
    // Not every backend can distinguish a plain number from a 0-d array, so all return a 0-d array.
    if let Ok(array) = &mut downloaded
        && (squeeze || array.shape().is_empty())
    {
        let shape: Vec<_> = array.shape().iter().copied().filter(|&dim| dim != 1).collect();
        array.reshape(&shape)?;
    }
    downloaded
}

fn drop_none_entries<T>(value: &mut Nested<T>) {
    match value {
        Nested::Dict(items) => {
            items.retain(|(_, value)| !matches!(value, Nested::None));
            items.iter_mut().for_each(|(_, value)| drop_none_entries(value));
        }
        Nested::Tuple(items) => items.iter_mut().for_each(drop_none_entries),
        Nested::Leaf(_) | Nested::None => {}
    }
}
