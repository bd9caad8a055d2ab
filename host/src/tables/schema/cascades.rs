//! What a plugin's deletes set off in other tables.

use itertools::Itertools;

use crate::{
    db::{Conn, Result, Row, catalogue::Cascade},
    tables::Schema,
};

impl Schema {
    /// A sentence for each foreign key that passes one of the plugin's deletes on, directly or through others.
    pub async fn cascades(&self, conn: &mut Conn) -> Result<Vec<String>> {
        let deletable = self.tables.values().flatten().filter(|table| table.deletable);
        let mut reached = deletable.map(|table| table.live.name.to_string()).sorted().collect_vec();
        if reached.is_empty() {
            return Ok(Vec::new());
        }
        let read = |row: &mut Row| Ok(Cascade { parent: row.take()?, child: row.take()?, deletes: row.take()? });
        let all = conn.all(conn.catalogue().cascades(), read).await?;
        let mut sentences = Vec::new();
        let mut next = 0;
        while let Some(table) = reached.get(next).cloned() {
            for Cascade { child, deletes, .. } in all.iter().filter(|cascade| cascade.parent == table) {
                let effect = if *deletes { "deletes" } else { "changes" };
                sentences.push(format!("a delete from `{table}` also {effect} rows of `{child}`"));
                if *deletes && !reached.contains(child) {
                    reached.push(child.clone());
                }
            }
            next += 1;
        }
        Ok(sentences.into_iter().unique().collect())
    }
}
