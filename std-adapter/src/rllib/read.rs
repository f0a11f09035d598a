//! Follows a pickle's opcodes. Objects are only described: nothing is imported or called.

use super::PayloadError;
use super::layout::Stored;
use super::numpy::{self, Object};
use super::opcode::{self, *};
use crate::ErrorKind;

/// Several times what an array of the highest rank needs. It bounds the stack and the memo.
const MOST_OPCODES: usize = 1024;

const CUT_SHORT: ErrorKind = ErrorKind::Truncated("a pickle");
const MISPLACED: ErrorKind = ErrorKind::Corrupt("a pickle's opcode lacks what it works on");

/// The array that `pickle` describes.
pub(super) fn array(pickle: &[u8]) -> Result<Stored<'_>, PayloadError> {
    match pickle {
        [PROTO, 2..=5, ..] => {}
        [PROTO, other, ..] => {
            return Err(PayloadError::Unsupported(format!("a pickle of protocol {other}")));
        }
        _ => return Err(PayloadError::Unsupported("no pickle of protocol 2 to 5".into())),
    }
    let mut machine = Machine { input: &pickle[2..], ..Machine::default() };
    for _ in 0..MOST_OPCODES {
        match machine.number(1)? as u8 {
            STOP if machine.input.is_empty() => return machine.pop()?.into_array(),
            STOP => return Err(ErrorKind::Corrupt("more bytes follow the pickle").into()),
            opcode => machine.step(opcode)?,
        }
    }
    Err(PayloadError::Unsupported("more objects than any array needs".into()))
}

#[derive(Default)]
struct Machine<'a> {
    input: &'a [u8],
    stack: Vec<Object<'a>>,
    /// The height of the stack at each open mark.
    marks: Vec<usize>,
    memo: std::collections::BTreeMap<u64, Object<'a>>,
}

impl<'a> Machine<'a> {
    fn step(&mut self, opcode: u8) -> Result<(), PayloadError> {
        let object = match opcode {
            FRAME => return Ok(self.take(8).map(drop)?),
            MARK => {
                self.marks.push(self.stack.len());
                return Ok(());
            }
            NONE => Object::None,
            NEWTRUE | NEWFALSE => Object::Bool(opcode == NEWTRUE),
            BININT1 => Object::Int(self.number(1)? as i64),
            BININT2 => Object::Int(self.number(2)? as i64),
            BININT => Object::Int((self.number(4)? as i32).into()),
            LONG1 => Object::Int(self.long()?),
            SHORT_BINUNICODE => Object::Text(utf8(self.sized(1)?)?),
            BINUNICODE => Object::Text(utf8(self.sized(4)?)?),
            SHORT_BINBYTES => Object::bytes(self.sized(1)?),
            BINBYTES => Object::bytes(self.sized(4)?),
            BINBYTES8 | BYTEARRAY8 => Object::bytes(self.sized(8)?),
            EMPTY_TUPLE => self.tuple(Some(self.stack.len()))?,
            TUPLE1..=TUPLE3 => {
                self.tuple(self.stack.len().checked_sub(usize::from(opcode - TUPLE1) + 1))?
            }
            TUPLE => {
                let mark = self.marks.pop();
                self.tuple(mark)?
            }
            MEMOIZE => self.remember(self.memo.len() as u64)?,
            BINPUT | LONG_BINPUT => {
                let key = self.number(if opcode == BINPUT { 1 } else { 4 })?;
                self.remember(key)?
            }
            BINGET | LONG_BINGET => {
                let key = self.number(if opcode == BINGET { 1 } else { 4 })?;
                self.memo.get(&key).ok_or(MISPLACED)?.clone()
            }
            GLOBAL => numpy::global(self.line()?, self.line()?)?,
            STACK_GLOBAL => match (self.pop()?, self.pop()?) {
                (Object::Text(name), Object::Text(module)) => numpy::global(module, name)?,
                _ => return Err(MISPLACED.into()),
            },
            REDUCE | BUILD => {
                let (Object::Tuple(items), target) = (self.pop()?, self.pop()?) else {
                    return Err(MISPLACED.into());
                };
                if opcode == REDUCE { target.call(&items)? } else { target.build(&items)? }
            }
            other => return Err(PayloadError::Unsupported(opcode::describe(other))),
        };
        self.stack.push(object);
        Ok(())
    }

    fn pop(&mut self) -> Result<Object<'a>, ErrorKind> {
        self.stack.pop().ok_or(MISPLACED)
    }

    fn remember(&mut self, key: u64) -> Result<Object<'a>, ErrorKind> {
        let top = self.pop()?;
        self.memo.insert(key, top.clone());
        Ok(top)
    }

    fn tuple(&mut self, start: Option<usize>) -> Result<Object<'a>, ErrorKind> {
        let start = start.filter(|&start| start <= self.stack.len()).ok_or(MISPLACED)?;
        Ok(Object::Tuple(self.stack.drain(start..).collect()))
    }

    fn take(&mut self, len: u64) -> Result<&'a [u8], ErrorKind> {
        let len = usize::try_from(len).map_err(|_| CUT_SHORT)?;
        self.input.split_off(..len).ok_or(CUT_SHORT)
    }

    /// An unsigned little-endian number of up to 8 bytes.
    fn number(&mut self, width: u64) -> Result<u64, ErrorKind> {
        Ok(self.take(width)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn long(&mut self) -> Result<i64, ErrorKind> {
        match self.number(1)? {
            0 => Ok(0),
            width @ 1..=8 => {
                let unused = 64 - 8 * width;
                Ok((self.number(width)? << unused) as i64 >> unused)
            }
            _ => Err(ErrorKind::Overflow),
        }
    }

    fn sized(&mut self, width: u64) -> Result<&'a [u8], ErrorKind> {
        let len = self.number(width)?;
        self.take(len)
    }

    fn line(&mut self) -> Result<&'a str, ErrorKind> {
        let len = self.input.iter().position(|&byte| byte == b'\n').ok_or(CUT_SHORT)?;
        utf8(&self.take(len as u64 + 1)?[..len])
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, ErrorKind> {
    str::from_utf8(bytes).map_err(|_| ErrorKind::Corrupt("a pickle's text is not UTF-8"))
}
