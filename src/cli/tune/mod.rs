//! `jvmtap tune`.

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: crate::config::Settings,
}

pub fn run(_: Arguments, _: &crate::environment::Environment) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
