//! Each ecosystem with its real programs, from the proposed job to the verdict.

mod c;
mod dotnet;
mod javascript;
mod jvm;
mod php;
mod proposed;
mod python;
mod ruby;
mod samples;
