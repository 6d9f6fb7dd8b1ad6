//! Solves one conda-forge package and links it, with its dependencies, into a new prefix.

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use rattler::install::{IndicatifReporter, Installer};
use rattler::package_cache::PackageCache;
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, ParseStrictness, RepoDataRecord, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};
use std::path::Path;
use std::time::Duration;

/// `downloads` receives the index and the unpacked packages, and is not needed afterwards.
pub async fn install(specification: &str, prefix: &Path, downloads: &Path) -> Result<()> {
    let platform = Subdir::current().context("conda-forge does not support this platform")?;
    let spinner = ProgressBar::new_spinner().with_message(format!("Looking up {specification} on conda-forge"));
    spinner.enable_steady_tick(Duration::from_millis(100));
    let records = solve(specification, platform, downloads).await;
    spinner.finish_and_clear();
    let records = records?;

    let bytes: u64 = records.iter().filter_map(|record| record.package_record.size).sum();
    eprintln!("Downloading {specification} and its dependencies ({} MB)", bytes / 1_000_000);
    Installer::new()
        .with_target_platform(platform)
        .with_package_cache(PackageCache::new(downloads.join("packages")))
        .with_reporter(IndicatifReporter::builder().finish())
        .install(prefix, records)
        .await
        .with_context(|| format!("cannot install {specification}"))?;
    Ok(())
}

async fn solve(specification: &str, platform: Subdir, downloads: &Path) -> Result<Vec<RepoDataRecord>> {
    let wanted = MatchSpec::from_str(specification, ParseStrictness::Lenient)?;
    let channel = Channel::from_str("conda-forge", &ChannelConfig::default_with_root_dir(downloads.to_owned()))?;
    let gateway = Gateway::builder().with_cache_dir(downloads.join("index")).finish();
    let query = gateway.query([channel], [platform, Subdir::NoArch], [wanted.clone()]).recursive(true);
    let index = query.execute().await.context("cannot read conda-forge's index")?;

    let system = VirtualPackages::detect(&VirtualPackageOverrides::from_env(), None)?;
    let task = SolverTask {
        specs: vec![wanted],
        virtual_packages: system.into_generic_virtual_packages().collect(),
        ..SolverTask::from_iter(&index.repodata)
    };
    let solution = resolvo::Solver.solve(task).with_context(|| format!("{specification} does not fit this system"))?;
    Ok(solution.records)
}
