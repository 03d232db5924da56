//! The forges that need nothing but git: the local one, and the fakes of GitHub and GitLab.

mod actions;
#[path = "../contract/mod.rs"]
mod contract;
mod faults;
mod quirks;
mod sites;
mod vault;

use greenlit_testkit::forge::Hosted;

use self::contract::Bench;

async fn on_local(case: impl AsyncFn(&Bench)) {
    case(&Bench::new(None).await).await;
}

async fn on_github(case: impl AsyncFn(&Bench)) {
    case(&Bench::new(Some(Hosted::github())).await).await;
}

async fn on_gitlab(case: impl AsyncFn(&Bench)) {
    case(&Bench::new(Some(Hosted::gitlab())).await).await;
}

mod local {
    crate::contract::for_every_forge!(crate::on_local);
}

mod github {
    crate::contract::for_hosted_forges!(crate::on_github);
}

mod gitlab {
    crate::contract::for_hosted_forges!(crate::on_gitlab);
}
