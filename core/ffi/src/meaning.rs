//! Saying what a schema's values stand for. Firmware that does not call this links none of it.

use core::ffi::c_char;

use batchwire_core::schema::{Attribute, describe};
use batchwire_core::{Limit, Limits};

use crate::raw;
use crate::schema::bw_schema;
use crate::status::*;

/// A name for one of an integer's values.
#[repr(C)]
pub struct bw_label {
    /// As it is stored.
    pub value: i64,
    /// UTF-8.
    pub name: *const c_char,
}

/// What a field's values stand for. Each member that is zero or null is left out.
#[repr(C)]
pub struct bw_meaning {
    /// The unit of `stored * scale + offset`, in UTF-8.
    pub unit: *const c_char,
    /// What a stored value is multiplied by.
    pub scale: f64,
    /// What is added after that.
    pub offset: f64,
    /// The nominal sampling rate, in rows per second.
    pub rate_hz: f64,
    /// A name for each element of a row, in row-major order.
    pub channel_names: *const *const c_char,
    /// How many those are.
    pub channel_count: usize,
    /// In rising order of value.
    pub labels: *const bw_label,
    /// How many those are.
    pub label_count: usize,
    /// Room for later attributes. It must be zeros.
    pub reserved: [u32; 4],
}

impl bw_meaning {
    /// # Safety
    ///
    /// The header's rule holds for its pointers.
    unsafe fn attributes(&self) -> impl Iterator<Item = Result<Attribute<'_>, bw_status>> {
        // SAFETY: as promised.
        let (channels, labels) = unsafe {
            (
                raw::slice(self.channel_names, self.channel_count),
                raw::slice(self.labels, self.label_count),
            )
        };
        // SAFETY: as promised.
        let text = |pointer| unsafe { raw::text(pointer) }?.ok_or(BW_ERROR_SCHEMA);
        let given = |number: f64| Some(number).filter(|number| number.to_bits() << 1 != 0);
        let refusal = raw::check_reserved(&self.reserved).and(channels).and(labels).err();
        let unit = (!self.unit.is_null()).then(|| text(self.unit).map(Attribute::Unit));
        let scale = given(self.scale).map(Attribute::Scale).map(Ok);
        let offset = given(self.offset).map(Attribute::Offset).map(Ok);
        let channels = channels.unwrap_or_default().iter();
        let labels = labels.unwrap_or_default().iter();
        [refusal.map(Err), unit, scale, offset]
            .into_iter()
            .flatten()
            .chain(channels.map(move |&name| text(name).map(Attribute::Channel)))
            .chain(given(self.rate_hz).map(Attribute::Rate).map(Ok))
            .chain(labels.map(move |label| Ok(Attribute::Label(label.value, text(label.name)?))))
    }
}

/// Gives a meaning to each of the first `count` fields of `schema`, and a name to its source unless
/// `source_name` is null. Call it before the schema is used. If it fails, `schema` is as it was.
///
/// The schema moves to `buffer`, which must not overlap its old buffer. The old one is free
/// afterwards. For the size of `buffer`, take the old size, and add 32 bytes for each meaning. For
/// each text, also add its length and 4 bytes, or 14 for a label. The meanings and their texts are
/// not needed afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_schema_set_meanings(
    schema: *mut bw_schema,
    meanings: *const bw_meaning,
    count: usize,
    source_name: *const c_char,
    buffer: *mut u8,
    buffer_size: usize,
) -> bw_status {
    // SAFETY: by the header's rule for pointers, and the two buffers are checked to be apart.
    run(|| unsafe {
        let (schema, meanings) = (&mut *raw::value(schema)?, raw::slice(meanings, count)?);
        let (old, start) = (schema.bytes().as_ptr_range(), buffer.cast_const());
        let overlaps =
            start < old.end && old.start.addr() < start.addr().saturating_add(buffer_size);
        if overlaps || count > schema.field_count() {
            return Err(BW_ERROR_ARGUMENT);
        }
        meanings.iter().flat_map(|meaning| meaning.attributes()).try_for_each(|it| it.map(drop))?;
        let source_name = match source_name.is_null() {
            true => None,
            false => Some(Attribute::SourceName(raw::text(source_name)?.ok_or(BW_ERROR_SCHEMA)?)),
        };
        let attributes_of = |position| {
            let own =
                meanings.get(position).into_iter().flat_map(|it: &bw_meaning| it.attributes());
            own.flatten().chain(source_name.filter(|_| position == 0))
        };
        let buffer = raw::slice_mut(buffer, buffer_size)?;
        let described = describe(*schema, attributes_of, buffer).map_err(code)?;
        if described.bytes().len() > const { Limits::DEFAULT.get(Limit::SchemaBytes) } {
            return Err(BW_ERROR_LIMIT);
        }
        *schema = described;
        Ok(())
    })
}
