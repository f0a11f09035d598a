//! The executor on host arrays and, with the `candle` feature, on candle. The CUDA adapter's tests
//! run the same suite.

#[macro_use]
mod suite;

macro_rules! directly {
    ($test:path) => {
        $test()
    };
}

#[cfg(feature = "candle")]
mod candle;
mod host;
mod interrupted;
