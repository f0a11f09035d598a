//! Follows a pickle's opcodes. Objects are only described: nothing is imported or called.
//!
//! Strings of bytes, which may be of any length, are set aside as they come. Objects hold only
//! their places.

use std::collections::BTreeMap;
use std::io::Read;

use super::PayloadError;
use super::content::{Content, Pickle};
use super::object::{self, Global, Object, Stored};
use super::opcode::{self, *};
use crate::{ErrorKind, Limit, Limits, heap};

/// Several times what an array of the highest rank needs. It bounds the stack and the memo.
const MAX_OPCODES: usize = 1024;
/// A pickle with dicts and lists may have more opcodes. Each then counts as this many bytes against
/// the limit on decoded bytes.
const OPCODE_BYTES: usize = 128;
/// More levels than any limit allows.
const MAX_TUPLE_DEPTH: usize = 256;
/// Longer than any known name, and than a dict's key may be.
pub(super) const NAME_BYTES: usize = 256;
/// How far to read on after an error in the pickle, in search of a failed checksum.
const LOOK_AHEAD: u64 = 16 << 20;

const CUT_SHORT: ErrorKind = ErrorKind::Truncated("a pickle");
const MISPLACED: ErrorKind = ErrorKind::Corrupt("a pickle's opcode lacks what it works on");

/// More than any array's pickle has besides its data.
const PICKLE_OVERHEAD: u64 = 4096;

/// Appends bytes to those that have been set aside.
type SetAside<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), PayloadError>;

/// What a pickle describes.
pub(super) struct Described {
    pub(super) root: Object,
    /// The items of each list, and the keys and values of each dict in turn.
    pub(super) containers: Vec<Vec<Object>>,
}

/// The array that `payload` describes, if it is within `limits`.
pub(super) fn array(
    payload: impl Read,
    limits: &Limits,
    set_aside: SetAside<'_>,
) -> Result<Stored, PayloadError> {
    let stored = describe(Content::new(payload), limits, false, set_aside)?.root.into_array()?;
    stored.check(limits)?;
    Ok(stored)
}

/// Follows a pickle. It may have dicts and lists only if it `nests`.
pub(super) fn describe(
    input: impl Pickle,
    limits: &Limits,
    nests: bool,
    set_aside: SetAside<'_>,
) -> Result<Described, PayloadError> {
    let (stack, marks, memo, unbuilt, containers) = Default::default();
    let mut machine = Machine {
        input,
        limits,
        nests,
        set_aside,
        aside: 0,
        stack,
        marks,
        memo,
        unbuilt,
        containers,
    };
    let result = machine.run();
    if let Err(PayloadError::Unsupported(_)) = result {
        // Damage can look like any other fault, so a failed frame checksum is reported in
        // preference.
        let mut left = LOOK_AHEAD;
        while let len @ 1.. = machine.input.next(left)?.len() {
            left -= len as u64;
        }
    }
    Ok(Described { root: result?, containers: machine.containers })
}

struct Machine<'a, R> {
    input: R,
    limits: &'a Limits,
    nests: bool,
    set_aside: SetAside<'a>,
    /// How many bytes have been set aside.
    aside: u64,
    stack: Vec<Object>,
    /// The height of the stack at each open mark.
    marks: Vec<usize>,
    memo: BTreeMap<u64, Object>,
    /// The place on the stack and the key in the memo of each object that still awaits its state.
    unbuilt: BTreeMap<usize, u64>,
    containers: Vec<Vec<Object>>,
}

impl<R: Pickle> Machine<'_, R> {
    fn run(&mut self) -> Result<Object, PayloadError> {
        if self.input.next(1)? != [PROTO] {
            return Err(PayloadError::Unsupported("no pickle of protocol 2 to 5".into()));
        }
        if let other @ (..2 | 6..) = self.number(1)? {
            return Err(PayloadError::Unsupported(format!("a pickle of protocol {other}")));
        }
        let more = if self.nests { self.limits.get(Limit::DecodedBytes) / OPCODE_BYTES } else { 0 };
        for _ in 0..MAX_OPCODES + more {
            match self.number(1)? as u8 {
                STOP if self.input.next(1)?.is_empty() => return self.pop(),
                STOP => return Err(ErrorKind::Corrupt("more bytes follow the pickle").into()),
                opcode => self.step(opcode)?,
            }
        }
        Err(PayloadError::Unsupported("more objects than the limits allow".into()))
    }

    fn step(&mut self, opcode: u8) -> Result<(), PayloadError> {
        let object = match opcode {
            FRAME => return self.number(8).map(drop),
            MARK => {
                heap::reserve(&mut self.marks, 1)?;
                self.marks.push(self.stack.len());
                return Ok(());
            }
            NONE => Object::None,
            NEWTRUE | NEWFALSE => Object::Bool(opcode == NEWTRUE),
            BININT1 => Object::Int(self.number(1)? as i64),
            BININT2 => Object::Int(self.number(2)? as i64),
            BININT => Object::Int((self.number(4)? as i32).into()),
            LONG1 => Object::Int(self.long()?),
            BINFLOAT => Object::Float(f64::from_bits(self.number(8)?.swap_bytes())),
            SHORT_BINUNICODE => self.text(1)?,
            BINUNICODE => self.text(4)?,
            SHORT_BINBYTES => self.bytes(1)?,
            BINBYTES => self.bytes(4)?,
            BINBYTES8 | BYTEARRAY8 => self.bytes(8)?,
            EMPTY_TUPLE => self.tuple(Some(self.stack.len()))?,
            TUPLE1..=TUPLE3 => {
                self.tuple(self.stack.len().checked_sub(usize::from(opcode - TUPLE1) + 1))?
            }
            TUPLE => {
                let mark = self.marks.pop();
                self.tuple(mark)?
            }
            EMPTY_DICT => self.container(Object::Dict)?,
            EMPTY_LIST => self.container(Object::List)?,
            APPEND | SETITEM | APPENDS | SETITEMS => return self.fill(opcode),
            MEMOIZE => self.remember(self.memo.len() as u64)?,
            BINPUT | LONG_BINPUT => {
                let key = self.number(if opcode == BINPUT { 1 } else { 4 })?;
                self.remember(key)?
            }
            BINGET | LONG_BINGET => {
                let key = self.number(if opcode == BINGET { 1 } else { 4 })?;
                self.memo.get(&key).ok_or(MISPLACED)?.clone()
            }
            GLOBAL => object::global(&self.line()?, &self.line()?)?,
            STACK_GLOBAL => match (self.pop()?, self.pop()?) {
                (Object::Text(name, _), Object::Text(module, _)) => object::global(&module, &name)?,
                _ => return Err(MISPLACED.into()),
            },
            REDUCE | BUILD => {
                let (Object::Tuple(items, _), target) = (self.pop()?, self.pop()?) else {
                    return Err(MISPLACED.into());
                };
                match (opcode, &target, &*items) {
                    (REDUCE, Object::Global(Global::OrderedDict), []) => {
                        self.container(Object::Dict)?
                    }
                    (REDUCE, ..) => target.call(&items)?,
                    _ => {
                        let built = target.build(&items)?;
                        if let Some(key) = self.unbuilt.remove(&self.stack.len()) {
                            self.memo.insert(key, built.clone());
                        }
                        built
                    }
                }
            }
            other => return Err(PayloadError::Unsupported(opcode::describe(other))),
        };
        heap::reserve(&mut self.stack, 1)?;
        self.stack.push(object);
        Ok(())
    }

    /// A new dict or list.
    fn container(&mut self, kind: fn(usize) -> Object) -> Result<Object, PayloadError> {
        let container = kind(self.containers.len());
        if !self.nests {
            return Err(object::unsupported(container.describe()));
        }
        heap::reserve(&mut self.containers, 1)?;
        self.containers.push(Vec::new());
        Ok(container)
    }

    /// Moves the top of the stack into the dict or list under it.
    fn fill(&mut self, opcode: u8) -> Result<(), PayloadError> {
        let start = match opcode {
            APPEND => self.stack.len().checked_sub(1),
            SETITEM => self.stack.len().checked_sub(2),
            _ => self.marks.pop(),
        };
        let (under, items) =
            start.and_then(|at| self.stack.split_at_checked(at)).ok_or(MISPLACED)?;
        let container = match (opcode, under.last()) {
            (APPEND | APPENDS, Some(&Object::List(number))) => number,
            (SETITEM | SETITEMS, Some(&Object::Dict(number))) if items.len() % 2 == 0 => number,
            _ => return Err(MISPLACED.into()),
        };
        heap::reserve(&mut self.containers[container], items.len())?;
        self.containers[container].extend(self.stack.drain(under.len()..));
        Ok(())
    }

    fn pop(&mut self) -> Result<Object, PayloadError> {
        Ok(self.stack.pop().ok_or(MISPLACED)?)
    }

    fn remember(&mut self, key: u64) -> Result<Object, PayloadError> {
        let top = self.pop()?;
        if let Object::BareArray | Object::BareDType(_) = top {
            self.unbuilt.insert(self.stack.len(), key);
        }
        self.memo.insert(key, top.clone());
        Ok(top)
    }

    fn tuple(&mut self, start: Option<usize>) -> Result<Object, PayloadError> {
        let start = start.filter(|&start| start <= self.stack.len()).ok_or(MISPLACED)?;
        let depth_of = |item: &Object| if let Object::Tuple(_, depth) = item { *depth } else { 0 };
        match self.stack[start..].iter().map(depth_of).max().unwrap_or(0) + 1 {
            depth @ ..=MAX_TUPLE_DEPTH => {
                Ok(Object::Tuple(self.stack.drain(start..).collect(), depth))
            }
            _ => Err(PayloadError::Unsupported("tuples nested too deeply".into())),
        }
    }

    /// An unsigned little-endian number of up to 8 bytes.
    fn number(&mut self, width: u64) -> Result<u64, PayloadError> {
        (0..width).try_fold(0, |number, place| {
            Ok(number | u64::from(take(&mut self.input, &mut 1)?[0]) << (8 * place))
        })
    }

    fn long(&mut self) -> Result<i64, PayloadError> {
        match self.number(1)? {
            0 => Ok(0),
            width @ 1..=8 => {
                let unused = 64 - 8 * width;
                Ok((self.number(width)? << unused) as i64 >> unused)
            }
            _ => Err(object::unsupported("an int of over 64 bits")),
        }
    }

    /// Refuses to set `len` more bytes aside if they cannot be those of an array within the limit.
    fn admit(&self, len: u64) -> Result<(), ErrorKind> {
        let all = self.aside.saturating_add(len).saturating_sub(PICKLE_OVERHEAD);
        let one = if len > PICKLE_OVERHEAD { len } else { 0 };
        self.limits.check(Limit::DecodedBytes, all.max(one))
    }

    /// Bytes, after a length of `width` bytes.
    fn bytes(&mut self, width: u64) -> Result<Object, PayloadError> {
        let (start, mut left) = (self.aside, self.number(width)?);
        self.admit(left)?;
        while left > 0 {
            let part = take(&mut self.input, &mut left)?;
            (self.set_aside)(part)?;
            self.aside += part.len() as u64;
        }
        Ok(Object::Bytes(start..self.aside))
    }

    /// UTF-8, after a length of `width` bytes.
    fn text(&mut self, width: u64) -> Result<Object, PayloadError> {
        let (start, mut left) = (self.aside, self.number(width)?);
        let (mut name, mut narrowed, mut lead, mut is_latin1) =
            (Vec::new(), Vec::new(), None, true);
        // Each byte takes at most two bytes of UTF-8.
        self.admit(left / 2)?;
        while left > 0 {
            let part = take(&mut self.input, &mut left)?;
            name.extend(part.iter().take(NAME_BYTES - name.len()));
            narrowed.clear();
            heap::reserve(&mut narrowed, part.len())?;
            for &byte in part {
                match (lead.take(), byte) {
                    (None, ..0x80) => narrowed.push(byte),
                    (None, 0xc2 | 0xc3) => lead = Some(byte),
                    (Some(lead), 0x80..0xc0) => narrowed.push(lead << 6 | byte & 0x3f),
                    _ => is_latin1 = false,
                }
            }
            (self.set_aside)(&narrowed)?;
            self.aside += narrowed.len() as u64;
            self.admit(0)?;
        }
        let bytes = (is_latin1 && lead.is_none()).then_some(start..self.aside);
        Ok(Object::Text(String::from_utf8_lossy(&name).into(), bytes))
    }

    fn line(&mut self) -> Result<String, PayloadError> {
        let mut line = Vec::new();
        while line.len() < NAME_BYTES {
            match self.number(1)? as u8 {
                b'\n' => break,
                byte => line.push(byte),
            }
        }
        Ok(String::from_utf8_lossy(&line).into())
    }
}

/// At least one byte and at most `left`, which is counted down.
fn take<'a>(input: &'a mut impl Pickle, left: &mut u64) -> Result<&'a [u8], PayloadError> {
    let part = input.next(*left)?;
    *left -= part.len() as u64;
    if part.is_empty() { Err(CUT_SHORT.into()) } else { Ok(part) }
}
