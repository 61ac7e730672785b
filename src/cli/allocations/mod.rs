//! `jvmtap allocations`.

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: crate::config::Settings,
}

pub fn run(_: Arguments) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
