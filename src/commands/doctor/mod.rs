//! `fleetwright doctor`: whether the controller would work here. It only reads, and makes dry runs.

mod account;
mod check;
mod classes;
mod kubernetes;
mod nodes;
mod permissions;
mod pools;
mod queue;
mod quotas;
mod rbac;

use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::clients::cluster_info::ClusterIdentity;
use fleetwright_actors::settings::{LiveSettings, Settings};
use fleetwright_actors::supply::node_class::Preview;
use fleetwright_engine::model::Snapshot;
use serde::Serialize;

use self::account::Account;
use self::check::{Check, Status};
use super::remote::{Remote, Target};
use super::run;
use crate::input::{self, BadInput};
use crate::output::{self, Format, counted};

/// How long the cluster and AWS each get for their first answer.
const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
#[group(id = "doctor")]
pub struct Args {
    /// The form of the result
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    output: Format,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    controller: run::Args,
}

/// How the controller would be run.
struct Setup {
    identity: ClusterIdentity,
    settings: Settings,
    is_shadow: bool,
}

#[derive(Serialize)]
struct Report {
    checks: Vec<Check>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { output, target, controller } = args;
    let (settings, _) = controller.options.over(input::read_settings(controller.config.as_deref())?)?;
    controller.published_rates()?;
    // A kubeconfig's credential plugin blocks its thread for as long as it runs.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let setup = Setup { identity: controller.identity(), settings, is_shadow: controller.shadow };
    let checks = runtime.block_on(examine(setup, target, controller));
    runtime.shutdown_background();
    let report = Report { checks: checks? };
    output.print(&report, Report::to_table)?;
    let failed = report.checks.iter().filter(|check| check.status == Status::Failed).count();
    anyhow::ensure!(failed == 0, "{} failed", counted(failed, "check"));
    Ok(())
}

async fn examine(mut setup: Setup, target: Target, controller: run::Args) -> Result<Vec<Check>, BadInput> {
    let (cluster, account) = tokio::join!(kubernetes::connect(target), Account::connect(&setup));
    let ((version, remote), (identity, account)) = (cluster?, account?);
    let (mut checks, mut snapshot) = (vec![version], None);
    if let Some(remote) = &remote {
        let election = controller.election.election(remote.server.namespace()).filter(|_| !setup.is_shadow);
        checks.extend(kubernetes::crds(remote, &setup.settings).await);
        checks.push(rbac::check(remote, &setup, election.as_ref()).await);
        checks.push(kubernetes::other_autoscalers(remote, &setup, election.as_ref()).await);
        match kubernetes::snapshot(remote, &setup.settings).await {
            Ok(found) => snapshot = Some(found),
            Err(check) => checks.push(check),
        }
        setup.identity.api_server = remote.server.own.clone();
        if setup.identity.endpoint.is_some() {
            setup.identity.fallback = remote.server.identity().await;
        }
    }
    checks.push(identity);
    if let Some(account) = &account {
        checks.extend(examine_account(&setup, account, remote.zip(snapshot)).await);
    }
    Ok(checks)
}

async fn examine_account(setup: &Setup, account: &Account, cluster: Option<(Remote, Snapshot)>) -> Vec<Check> {
    let (preview, snapshot) = cluster
        .map(|(remote, snapshot)| {
            let (identity, settings) = (setup.identity.clone(), LiveSettings::fixed(setup.settings.clone()));
            (Preview::new(Arc::new(remote.server), account.aws.clone(), identity, settings), snapshot)
        })
        .unzip();
    let mut snapshot = snapshot.unwrap_or_default();
    let ((region, market), (eks, cluster), queue) =
        tokio::join!(account.market(), account.cluster(setup, preview.as_ref()), queue::checks(account, setup));
    let mut classes = Vec::new();
    if let Some((preview, cluster)) = preview.as_ref().zip(cluster.as_deref()) {
        classes = classes::examine(account, preview, cluster, market.as_ref(), &mut snapshot).await;
    }
    let planner = market.as_ref().map(|market| pools::planner(&snapshot, market, &classes, &setup.settings));
    let (permissions, spot_role, quotas, shifts, nodes) = tokio::join!(
        permissions::checks(account, setup, cluster.as_deref(), &classes, &snapshot),
        account.spot_role(&snapshot),
        quotas::checks(account, &snapshot, planner.as_ref()),
        account.zonal_shifts(setup, cluster.as_deref()),
        nodes::check(account, &snapshot),
    );
    let mut checks = vec![region, eks];
    checks.extend(permissions.into_iter().chain(queue).chain(spot_role).chain(quotas).chain(shifts));
    if preview.is_some() {
        let pools = pools::checks(&snapshot, planner.as_ref(), &classes);
        checks.extend(classes.into_iter().flat_map(|class| class.checks).chain(pools).chain(nodes));
    }
    checks
}

impl Report {
    fn to_table(&self) -> String {
        let status = |check: &Check| output::unquoted(&serde_json::json!(check.status));
        let rows = self.checks.iter().map(|own| [status(own), own.name.clone(), own.detail.clone()]);
        let mut text = output::table(["STATUS", "CHECK", "DETAIL"], rows);
        let mut remedies: Vec<(&str, Vec<&str>)> = Vec::new();
        for Check { name, remedy, .. } in self.checks.iter().filter(|check| !check.remedy.is_empty()) {
            match remedies.iter_mut().find(|(known, _)| known == remedy) {
                Some((_, names)) => names.push(name),
                None => remedies.push((remedy, vec![name])),
            }
        }
        for (remedy, names) in remedies {
            text += &format!("\n\n# {}\n{remedy}", check::listed(names));
        }
        output::printable(&text)
    }
}
