//! Signatures, grants and receipts, and the proof that a tree is green.

pub mod admission;
pub mod claim;
pub mod envelope;
pub mod grants;
pub mod green;
pub mod job_file;
pub mod job_signature;
pub mod key;
pub mod machines;
pub mod plan_checks;
pub mod receipt;
pub mod signer;
pub mod statement;

pub use self::green::Green;
pub use self::job_file::JobFile;
