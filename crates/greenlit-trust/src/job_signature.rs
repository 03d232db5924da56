//! A person's signature as it travels with a run, so that a machine need not take the owner's word
//! for the job.

use std::path::Path;

use greenlit_core::ids::Digest;
use greenlit_core::job::Job;
use greenlit_core::project::Plan;
use greenlit_core::record::Request;
use greenlit_fs::files;
use serde::{Deserialize, Serialize};

use crate::grants::Approval;
use crate::job_file::JobFile;
use crate::plan_checks::is_a_check_of;
use crate::statement;
use crate::statement::{Statement, signature_file};

#[derive(Clone, Serialize, Deserialize)]
pub struct JobSignature {
    signature: String,
    /// Where it is a plan's signature: the plan, and its job without any item's checks.
    project: Option<(Plan, Job)>,
}

/// The errors say why a job has to stay on the owner's machine.
impl JobSignature {
    pub fn of(file: &JobFile, approval: &Approval) -> Result<Self, String> {
        let (signed, project) = match &approval.plan {
            Some(signed) => (
                &signed.file,
                Some((signed.plan.clone(), signed.job.clone())),
            ),
            None => (&file.path, None),
        };
        Self::beside(signed, project, &file.job, &file.hidden.hashes())
    }

    pub fn of_run(request: &Request) -> Result<Self, String> {
        let file = request
            .job_file
            .as_ref()
            .ok_or("its job has no file, and so no signature")?;
        Self::beside(file, None, &request.job, &request.hidden)
    }

    fn beside(
        file: &Path,
        project: Option<(Plan, Job)>,
        job: &Job,
        hidden: &[(usize, Digest)],
    ) -> Result<Self, String> {
        let bytes = files::read_at_most(&signature_file(file), 64 << 10)
            .map_err(|_| "its signature has gone")?;
        let proof = Self {
            signature: encoding_rs::UTF_8.decode(&bytes).0.into(),
            project,
        };
        proof.signer_of(job, hidden).map(|_| proof)
    }

    /// The key that has signed for this job with these hidden files.
    pub fn signer_of(&self, job: &Job, hidden: &[(usize, Digest)]) -> Result<String, String> {
        if !job.carry.is_empty() {
            return Err("`carry` names files that only the owner's checkout has".into());
        } else if job.stands_alone() {
            return Err(
                "its tools have effects or a `record`, which no second machine may repeat".into(),
            );
        }
        let (signed, signer) = statement::verify(self.signature.as_bytes())?;
        let needed = match &self.project {
            None => Statement::of_hashes(job.hash(), hidden),
            Some((plan, bare)) => {
                let stages = job.document()["close"]
                    .as_array()
                    .map_or(&[][..], Vec::as_slice);
                let added = stages.get(bare.close.len()..).unwrap_or_default();
                let is_the_plans = added.iter().all(|stage| is_a_check_of(plan, stage))
                    && bare
                        .with_stages(added)
                        .is_ok_and(|whole| whole.hash() == job.hash());
                if !is_the_plans {
                    return Err("it has checks that are not in the plan as that is signed".into());
                }
                Statement::of_hashes(bare.hash(), hidden).with_plan(plan)
            }
        };
        if signed == needed {
            Ok(signer)
        } else {
            Err("the signature is for another version of the job".into())
        }
    }
}
