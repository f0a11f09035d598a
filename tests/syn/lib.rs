//! Empty. Cargo compiles syn and every derive macro again for each set of syn's features, so a
//! build that includes this package reuses those of the others.
