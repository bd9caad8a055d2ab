//! Reads a whole expression, and works out its dialect.

use itertools::Itertools;

use super::{Dialect, Expression, days::Days, field::Field};
use crate::domain::{Invalid, invalid, require, time::zone::Zone};

const MAX_BYTES: usize = 1000;

impl Expression {
    /// Reads an expression. Without a dialect, five fields are unix, six spring and seven quartz.
    pub fn parse(text: &str, dialect: Option<Dialect>) -> Result<Self, Invalid> {
        require!(text.len() <= MAX_BYTES, "a cron expression may be {MAX_BYTES} bytes long");
        let mut words = text.split_whitespace().peekable();
        let prefix = words.next_if(|word| word.starts_with("CRON_TZ=") || word.starts_with("TZ="));
        let zone_name = prefix.and_then(|prefix| prefix.split_once('=')).map(|(_, name)| name);
        let zone = zone_name.map(|name| name.parse::<Zone>()).transpose()?;
        let body = words.join(" ").to_ascii_uppercase();
        if let Some(odd) = body.chars().find(|c| !c.is_ascii() || "\"'".contains(*c)) {
            return Err(invalid!(
                "a cron expression cannot contain `{odd}`: leave out quotes, and write ranges with a plain hyphen"
            ));
        }

        let fields = body.split(' ').filter(|field| !field.is_empty()).collect_vec();
        let expression = match (&fields[..], dialect) {
            ([name, ..], _) if name.starts_with('@') => from_macro(&body, dialect),
            (_, Some(dialect)) => from_fields(&fields, dialect),
            ([_, _, _, _, _, _], None) => spring_unless_ambiguous(&fields),
            ([_, _, _, _, _, _, _], None) => from_fields(&fields, Dialect::Quartz),
            ([_, _, _, _, _], None) => from_fields(&fields, Dialect::Unix),
            (_, None) => {
                Err(invalid!("a cron expression has 5, 6 or 7 fields with spaces between them, not {}", fields.len()))
            }
        };
        Ok(Self { zone, ..expression? })
    }
}

fn from_macro(name: &str, dialect: Option<Dialect>) -> Result<Expression, Invalid> {
    require!(dialect != Some(Dialect::Quartz), "Quartz has no macros");
    let fields = match name {
        "@YEARLY" | "@ANNUALLY" => ["0", "0", "1", "1", "*"],
        "@MONTHLY" => ["0", "0", "1", "*", "*"],
        "@WEEKLY" => ["0", "0", "*", "*", "0"],
        "@DAILY" | "@MIDNIGHT" => ["0", "0", "*", "*", "*"],
        "@HOURLY" => ["0", "*", "*", "*", "*"],
        _ => {
            return Err(invalid!(
                "the macros are @yearly, @monthly, @weekly, @daily and @hourly; \
                 for an interval, use a fixed-rate trigger"
            ));
        }
    };
    let expression = from_fields(&fields, Dialect::Unix)?;
    Ok(Expression { dialect: dialect.unwrap_or(Dialect::Unix), ..expression })
}

/// Reads six fields as Spring does, unless Quartz would read them otherwise. Both take six fields with a `?`,
/// and they number the weekdays differently.
fn spring_unless_ambiguous(fields: &[&str]) -> Result<Expression, Invalid> {
    match (from_fields(fields, Dialect::Spring), from_fields(fields, Dialect::Quartz)) {
        (Ok(spring), Ok(quartz)) if spring.days.weekdays != quartz.days.weekdays => Err(invalid!(
            "the weekday `{}` means {} in Spring, and {} in Quartz: name the dialect, or write the weekday's name",
            fields[5],
            spring.days.weekdays_in_words(),
            quartz.days.weekdays_in_words()
        )),
        (Err(error), Ok(_)) => Err(invalid!("{error}; if the expression is from Quartz, name that dialect")),
        (Err(_), _) if from_fields(&fields[..5], Dialect::Unix).is_ok() && fields[5].starts_with(['/', '.']) => {
            Err(invalid!("leave out the command that follows a crontab line's five fields"))
        }
        (spring, _) => spring,
    }
}

fn from_fields(fields: &[&str], dialect: Dialect) -> Result<Expression, Invalid> {
    let (second, [minute, hour, date, month, weekday], year) = match (dialect, fields) {
        (Dialect::Unix, &[a, b, c, d, e]) => ("0", [a, b, c, d, e], "*"),
        (Dialect::Spring | Dialect::Quartz, &[second, a, b, c, d, e]) => (second, [a, b, c, d, e], "*"),
        (Dialect::Quartz, &[second, a, b, c, d, e, year]) => (second, [a, b, c, d, e], year),
        _ => {
            let count = match dialect {
                Dialect::Unix => "5",
                Dialect::Spring => "6",
                Dialect::Quartz => "6 or 7",
            };
            return Err(invalid!("a {dialect} expression has {count} fields, not {}", fields.len()));
        }
    };
    let seconds = Field::Second.values(second, dialect)?;
    let minutes = Field::Minute.values(minute, dialect)?;
    let hours = Field::Hour.values(hour, dialect)?;
    let plain = [&seconds, &minutes, &hours].map(|values| values.iter().join(",")).join(" ");
    let any_day = Expression::ANY_DAY.format("%-d %-m * %Y");
    let times = format!("{plain} {any_day}").parse().expect("lists of numbers in range are valid");
    Ok(Expression {
        dialect,
        zone: None,
        times: Box::new(times),
        days: Days::parse(date, weekday, dialect)?,
        months: Field::Month.values(month, dialect)?,
        years: (year != "*").then(|| Field::Year.values(year, dialect)).transpose()?,
        follows_elapsed_time: minute.starts_with('*') || hour.starts_with('*') || hours.len() == 24,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_name_the_cause() {
        for (text, cause) in [
            ("0 0 9 ? * 2", "means Tuesday in Spring, and Monday in Quartz"),
            ("0 0 22-2 * * ?", "write 22-23,0-2; if the expression is from Quartz"),
            ("0 24 * * *", "the hour field `24`: `24` is not a number from 0 to 23"),
            ("0 9 * * MON–FRI", "plain hyphen"),
            ("\"0 9 * * *\"", "leave out quotes"),
            ("0 9 * * * /usr/bin/backup", "leave out the command"),
            ("*/5****", "not 1"),
            ("@every 5m", "fixed-rate"),
            ("CRON_TZ=Asia/Seol 0 9 * * *", "`Asia/Seol` is not a time zone"),
            ("0 0 9 13 * FRI *", "exactly one"),
        ] {
            let error = Expression::parse(text, None).unwrap_err().0;
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn the_dialect_follows_from_the_fields() {
        for (text, dialect) in
            [("0 9 * * 1", Dialect::Unix), ("0 0 9 ? * FRI#3", Dialect::Spring), ("0 0 9 ? * 2 *", Dialect::Quartz)]
        {
            assert_eq!(Expression::parse(text, None).unwrap().dialect, dialect);
        }
    }
}
