//! The one form in which a query sees all times, so that they compare rightly whatever the server's zone.

use itertools::Itertools;

use super::template::{Argument, Hole, Template};
use crate::{
    db::{Conn, catalogue::LiveColumn},
    domain::{
        Invalid,
        data::{time_format::TimeFormat, value::Kind},
        invalid,
        plugin::query::Parameter,
    },
    tables::{Schema, schema::column::Column},
};

#[derive(Debug)]
pub struct TimeForm {
    /// A column that has the form.
    pub column: Column,
    /// The tables' own times have other forms, and are converted to this one.
    pub converts: bool,
    /// The database has no type for times, so the tables' may have any spelling.
    pub are_texts: bool,
}

impl TimeForm {
    /// The form for a query that reads these columns. It fails if the form would change what the query means.
    ///
    /// Times stay as they are stored if all are stored alike, because only then do their indexes serve every use.
    pub fn of(conn: &Conn, schema: &Schema, template: &Template, read: &[&Column]) -> Result<Self, Invalid> {
        let catalogue = conn.catalogue();
        let are_texts = !conn.engine().user_sql.has_time_types;
        let converted =
            |format| Self { column: Column::plain(catalogue, Kind::Instant, format), converts: true, are_texts };
        if are_texts {
            return Ok(converted(catalogue.default_zone().map(TimeFormat::Local)));
        }
        let times = read.iter().filter(|column| column.kind() == Kind::Instant).collect_vec();
        let Some(first) = times.first() else {
            return Ok(converted(schema.column_zone.clone().map(TimeFormat::Local)));
        };
        let Some(other) = times.iter().find(|other| other.format != first.format) else {
            let live = LiveColumn { nullable: true, ..first.live.clone() };
            return Ok(Self { column: Column::new(catalogue, live, first.format.clone()), converts: false, are_texts });
        };

        if let Some(name) = template.zone_conversion.as_ref().or(template.local_reading.as_ref()) {
            return Err(invalid!(
                "`{}` and `{}` keep their times in different ways, so `{name}` could see one in the wrong zone: \
                 read one of them in another query",
                first.label,
                other.label
            ));
        }
        Ok(converted(times.iter().find_map(|column| column.format.clone())))
    }

    /// Refuses a query in which an argument without a zone could meet a time that the query has given one.
    pub fn check_arguments(&self, template: &Template, parameters: &[Parameter]) -> Result<(), Invalid> {
        let Some(conversion) = template.zone_conversion.as_ref().filter(|_| self.column.live.zoneless) else {
            return Ok(());
        };
        let bare_time = |hole: &Hole| match *hole {
            Hole::Argument(Argument::Now) => Some("now()".to_owned()),
            Hole::Argument(Argument::Parameter(index)) if parameters[index].kind == Kind::Instant => {
                Some(format!(":{}", parameters[index].name))
            }
            _ => None,
        };
        match template.holes.iter().find_map(bare_time) {
            Some(time) => Err(invalid!(
                "its time columns have no zone and it has `{conversion}`, so the zone of `{time}` is unclear: \
                 write `{time} AT TIME ZONE …`, or `column < {time}`"
            )),
            None => Ok(()),
        }
    }
}
