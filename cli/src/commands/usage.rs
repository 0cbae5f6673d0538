//! `usage` and `limits`: the owner's guard on the bill.

use anyhow::{Result, bail};
use bytesize::ByteSize;
use livewell_protocol::api::{LimitsChange, Scope, Usage};
use livewell_protocol::text::number;

use super::values::{OrNone, change};
use crate::output::{Output, Row, local_time, or_dash, size, table};
use crate::{Context, Misuse};

/// Show this month's deliveries and today's bytes, beside their limits
#[derive(clap::Args)]
#[command(after_help = "Example:\n  livewell usage --source orders")]
pub struct Args {
    /// Only this source [default: the whole relay]
    #[arg(long, short)]
    source: Option<String>,
}

/// Cap deliveries and stored bytes
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  livewell limits set --monthly-deliveries 2000000")]
pub enum Limits {
    /// Set limits for the relay or one source; none removes one
    ///
    /// Past a hard limit, senders get 429 and nothing is stored. Months and days are UTC.
    #[command(
        after_help = "Example:\n  livewell limits set --source orders --daily-bytes 500MiB --monthly-deliveries none"
    )]
    Set(SetArgs),
    #[command(about = "Show the limits, beside what is used", after_help = "Example:\n  livewell limits show")]
    Show(Args),
}

#[derive(clap::Args)]
pub struct SetArgs {
    /// For this source [default: the whole relay]
    #[arg(long, short)]
    source: Option<String>,
    /// The hard limit on deliveries in a month
    #[arg(long, value_name = "N")]
    monthly_deliveries: Option<OrNone<u64>>,
    /// The hard limit on bytes stored in a day, such as 1000000 or 500MiB
    #[arg(long, value_name = "N")]
    daily_bytes: Option<OrNone<ByteSize>>,
    /// Warn past this many deliveries in a month
    #[arg(long, value_name = "N")]
    soft_monthly_deliveries: Option<OrNone<u64>>,
    /// Past the soft limit, refuse manual retries; --lock-retries=false turns it off
    #[arg(long, value_name = "BOOL", hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    lock_retries: Option<bool>,
}

pub async fn show(Args { source }: Args, ctx: &Context) -> Result<()> {
    print(ctx.out, ctx.client()?.usage(&Scope { source }).await?)
}

pub async fn limits(command: Limits, ctx: &Context) -> Result<()> {
    let args = match command {
        Limits::Show(args) => return show(args, ctx).await,
        Limits::Set(args) => args,
    };
    let change = LimitsChange {
        monthly_deliveries: change(args.monthly_deliveries),
        daily_bytes: change(args.daily_bytes).map(|limit| limit.map(|bytes| bytes.0)),
        soft_monthly_deliveries: change(args.soft_monthly_deliveries),
        lock_retries: args.lock_retries,
    };
    if change == LimitsChange::default() {
        bail!(Misuse("name a limit to set, as in --monthly-deliveries 2000000".into()));
    }
    print(ctx.out, ctx.client()?.set_limits(&Scope { source: args.source }, &change).await?)
}

fn print(out: Output, usage: Usage) -> Result<()> {
    out.emit(&usage, || table(&[std::slice::from_ref(&usage), &usage.sources].concat(), true))
}

impl Row for Usage {
    const HEADINGS: &[&str] = &["SOURCE", "DELIVERIES THIS MONTH", "WARN AT", "LIMIT", "BYTES TODAY", "LIMIT", "STATE"];

    fn cells(&self) -> Vec<String> {
        let lock = if self.limits.lock_retries { " (locks retries)" } else { "" };
        let state = match self.refusing_until {
            Some(until) => format!("refusing webhooks until {}", local_time(until)),
            None if self.retries_locked => "retries locked".into(),
            None => "accepting".into(),
        };
        vec![
            self.source.clone().unwrap_or("(all)".into()),
            number(self.monthly_deliveries),
            or_dash(self.limits.soft_monthly_deliveries.map(|limit| format!("{}{lock}", number(limit)))),
            or_dash(self.limits.monthly_deliveries.map(number)),
            size(self.daily_bytes),
            or_dash(self.limits.daily_bytes.map(size)),
            state,
        ]
    }
}
