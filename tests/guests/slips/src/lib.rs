//! Makes the slip that an event names. `scenarios/` says how each must fail.

use serde::Deserialize;
use tickhost_sdk::prelude::*;

const ITEM: Table = Table::named("item");
const ID: Column<i64> = ITEM.column("id");
const N: Column<Option<i64>> = ITEM.column("n");
const OTHER: Column<Option<i64>> = ITEM.column("other");
const STATUS: Column<String> = ITEM.column("status");

const TAG: Table = Table::named("tag");
const ITEM_ID: Column<i64> = TAG.column("item_id");

#[derive(Deserialize)]
struct Event {
    slip: String,
}

tickhost_sdk::export!(plugin);

fn plugin() -> Plugin {
    Plugin::new("slips")
        .table(ITEM.key(ID).read((N, OTHER)).update(N).delete().machine(STATUS, [("NEW", "DONE")]))
        .table(TAG.keyless().read(ITEM_ID))
        .each(Queue::<Event>::named("slip").ordered_by("/slip").trigger().attempts(1), |task| make(&task.data.slip))
}

fn delete(filter: Filter) -> Result<()> {
    ITEM.delete().filter(filter).run()
}

fn make(slip: &str) -> Result<()> {
    let no_ids: [i64; 0] = [];
    match slip {
        "delete-unfiltered" => ITEM.delete().run(),
        "update-unfiltered" => ITEM.update().set(N, 0).run(),
        "transition-unfiltered" => STATUS.transition("NEW", "DONE").run(),
        "limit-unfiltered" => ITEM.delete().limit(1).run(),
        "no-conditions" => delete(no_ids.into_iter().map(|id| ID.ne(id)).fold(Filter::all(), Filter::and)),
        "not-in-nothing" => delete(!ID.one_of(no_ids)),
        "or-not-in-nothing" => delete(ID.eq(1).or(!ID.one_of(no_ids))),
        "exists-without-outer" => delete(TAG.exists(ITEM_ID.eq(1))),
        "compared-with-itself" => delete(ID.eq(ID)),
        "eq-null" => delete(N.eq(None)),
        "ne-null" => ITEM.select(ID).filter(N.ne(None)).fetch().map(drop),
        "one-of-null" => delete(N.one_of([Some(1), None])),
        "each-null" => ITEM.delete().by_key(&[3], ID, |id| *id).expect(N, |_| None).run().map(drop),
        "add-null" => ITEM.update().filter(ID.eq(1)).increase(N, None).run(),
        "add-each-null" => ITEM.update().by_key(&[1], ID, |id| *id).increase(N, |_| None).run().map(drop),

        // These are no slips, but look like some.
        "two-filters" => ITEM.delete().filter(ID.ge(2)).filter(ID.le(2)).run(),
        "in-nothing" => delete(ID.one_of(no_ids)),
        "narrowed-not-in-nothing" => delete(ID.eq(4).and(!ID.one_of(no_ids))),
        "exists-with-outer" => delete(TAG.exists(ITEM_ID.eq(ID.outer()))),
        "columns-differ" => delete(N.differs_from(OTHER)),
        "all-rows" => ITEM.delete().all_rows().filter(!ID.one_of(no_ids)).run(),
        _ => Err(Error::dead("there is no such slip")),
    }
}
