//! The report formats that several runners share.

pub mod json;
pub mod junit;
pub mod testcases;
pub mod trx;
