//! What a build without the fleet says to those who ask for it.

use std::future::Ready;

use greenlit_error::Result;
use tokio_util::sync::CancellationToken;

use super::fleet_args::{FleetCommand, OwnerArgs};
use super::{Context, refused};

fn lacking<T>() -> Result<T> {
    refused(
        "this greenlit was built without the fleet",
        "install it again, with `--features fleet`",
    )
}

pub async fn own_fleet(
    _: &Context,
    _: OwnerArgs,
    _: &CancellationToken,
) -> Result<Ready<Result<()>>> {
    lacking()
}

pub async fn fleet(_: &Context, _: FleetCommand) -> Result<u8> {
    lacking()
}
