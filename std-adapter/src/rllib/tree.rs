//! Payloads of Dict and Tuple observations: arrays and numbers in dicts, tuples and lists.

use std::io::Write;

use super::PayloadError;
use super::content::{Content, Pickle};
use super::object::{Object, Stored, unsupported};
use super::unpickle::{self, NAME_BYTES};
use crate::heap::{self, Held};
use crate::{Array, ErrorKind, Limit, Limits};

/// What a payload holds.
#[derive(Debug)]
#[allow(missing_docs, reason = "each is Python's type of that name")]
pub enum Tree {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Array(Box<Array>),
    /// One of NumPy's scalars, as a 0-d array.
    Scalar(Box<Array>),
    Tuple(Vec<Tree>),
    List(Vec<Tree>),
    Dict(Vec<(String, Tree)>),
}

/// Reads a payload of RLlib's. Like [`unpack`](super::unpack), it runs nothing.
pub fn unpack_tree(payload: &[u8], limits: &Limits) -> Result<Tree, PayloadError> {
    if !super::is_compressed(payload) {
        return Err(ErrorKind::BadMagic("an RLlib payload").into());
    }
    read(Content::new(payload), limits)
}

/// The same for a pickle with no LZ4 frame and no base64, as Ray Data puts in Parquet files.
pub fn unpack_pickle(pickle: &[u8], limits: &Limits) -> Result<Tree, PayloadError> {
    read(pickle, limits)
}

fn read(pickle: impl Pickle, limits: &Limits) -> Result<Tree, PayloadError> {
    let mut aside = Held(Vec::new());
    let found = unpickle::describe(pickle, limits, true, &mut |bytes| Ok(aside.write_all(bytes)?))?;
    Builder { limits, containers: &found.containers, aside: &aside.0, bytes: 0 }
        .tree(&found.root, 0)
}

/// An object that a pickle names twice is built twice, so the limits are checked on what is built.
/// They also stop a container that holds itself.
struct Builder<'a> {
    limits: &'a Limits,
    containers: &'a [Vec<Object>],
    aside: &'a [u8],
    /// What has been built so far.
    bytes: u64,
}

impl Builder<'_> {
    fn tree(&mut self, object: &Object, depth: u64) -> Result<Tree, PayloadError> {
        self.limits.check(Limit::Depth, depth)?;
        let containers = self.containers;
        Ok(match object {
            Object::None => Tree::None,
            Object::Bool(flag) => Tree::Bool(*flag),
            Object::Int(number) => Tree::Int(*number),
            Object::Float(number) => Tree::Float(*number),
            Object::Array(stored) => Tree::Array(self.array(stored)?),
            Object::Scalar(stored) => Tree::Scalar(self.array(stored)?),
            Object::Tuple(items, _) => Tree::Tuple(self.items(items, depth)?),
            Object::List(number) => Tree::List(self.items(&containers[*number], depth)?),
            Object::Dict(number) => {
                let pairs = containers[*number].as_chunks().0;
                let mut dict = self.list(pairs.len())?;
                for [key, value] in pairs {
                    dict.push((self.key(key)?, self.tree(value, depth + 1)?));
                }
                Tree::Dict(dict)
            }
            other => return Err(unsupported(other.describe())),
        })
    }

    fn items(&mut self, items: &[Object], depth: u64) -> Result<Vec<Tree>, PayloadError> {
        let mut trees = self.list(items.len())?;
        for item in items {
            trees.push(self.tree(item, depth + 1)?);
        }
        Ok(trees)
    }

    fn key(&mut self, key: &Object) -> Result<String, PayloadError> {
        match key {
            Object::Text(text, _) if text.len() < NAME_BYTES => {
                // Two such keys could have become one.
                if text.contains(char::REPLACEMENT_CHARACTER) {
                    return Err(unsupported("a key that is not valid Unicode"));
                }
                self.count(text.len() as u64)?;
                Ok(text.to_string())
            }
            Object::Text(..) => Err(unsupported(format!("a key of {NAME_BYTES} bytes or more"))),
            other => Err(unsupported(format!("{} as a key", other.describe()))),
        }
    }

    fn array(&mut self, stored: &Stored) -> Result<Box<Array>, PayloadError> {
        stored.check(self.limits)?;
        // A lone array may have all the bytes that the limit allows.
        let overhead = if self.bytes > 0 { size_of::<Array>() as u64 } else { 0 };
        self.count(stored.data.end - stored.data.start + overhead)?;
        Ok(Box::new(stored.to_array(self.aside)?))
    }

    /// An empty list with room for `len` items.
    fn list<T>(&mut self, len: usize) -> Result<Vec<T>, PayloadError> {
        self.count((len * size_of::<T>()) as u64)?;
        let mut list = Vec::new();
        heap::reserve(&mut list, len)?;
        Ok(list)
    }

    fn count(&mut self, bytes: u64) -> Result<(), ErrorKind> {
        self.bytes = self.bytes.saturating_add(bytes);
        self.limits.check(Limit::DecodedBytes, self.bytes)
    }
}
