//! Tests of the numeric filter.
