//! Asking the gate on this machine, with no worker and no journal.

use futures::future::BoxFuture;
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use greenlit_error::Error;
use greenlit_gate::Verdict;
use greenlit_runner::awake::Awake;
use greenlit_runner::host::Host;
use greenlit_runner::judging;
use greenlit_runner::live_run::LiveRun;
use greenlit_runner::recorder::Recorder;
use greenlit_store::Profile;
use greenlit_trust::Green;
use greenlit_trust::claim::Site;
use jiff::Timestamp;

use crate::bills::OpenBill;
use crate::controls::Controls;
use crate::disk;
use crate::question::GateAnswer;

/// On this machine, with no worker and no journal.
pub(crate) fn judge_alone<'a>(
    profile: &'a Profile,
    host: &'a Host<'a>,
    request: &'a Request,
    approved_by: Option<String>,
    label: &'a str,
    controls: Controls<'a>,
) -> BoxFuture<'a, GateAnswer> {
    Box::pin(async move {
        let bill = match OpenBill::for_the_gate(profile, request) {
            Ok(bill) => bill,
            Err(error) => return GateAnswer::failed(error),
        };
        let state = RunState::new(OpenBill::limit(bill.as_ref(), request), Timestamp::now());
        let cancel = controls.halt.child_token();
        let recorder = Recorder::new(state, 0, &|_| Ok(()), controls.observer, cancel.clone());
        let _awake = Awake::keep(&profile.variables);
        let verdict = judging::judge_seed(
            &LiveRun {
                request,
                host,
                recorder: &recorder,
                cancel,
            },
            approved_by,
            label,
        )
        .await;
        disk::keep_disk_bounded(&profile.home).await;
        let answer = recorder.read(|state| GateAnswer {
            green: verdict.as_ref().ok().and_then(Green::of_verdict),
            verdict: verdict.map(Verdict::into_record).map_err(Error::from),
            notes: state.notes.clone(),
            spend: state.spend(),
            site: Site {
                sandbox: Some(host.sandbox.enforcement().clone()),
                machine: None,
            },
        });
        OpenBill::settle_gate(bill, answer)
    })
}
