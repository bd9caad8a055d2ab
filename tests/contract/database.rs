//! What `db` itself promises: transactions, errors and migrations.

use super::{
    fixture::Fixture,
    suite::{Case, Result, case_list},
};
use crate::{
    db::{
        Constraint, Error,
        migration::{self, FORMAT, Stored},
    },
    store::{deployment, team},
};

pub fn cases() -> Vec<Case> {
    case_list![
        only_a_commit_keeps_writes,
        a_commit_after_a_failed_statement_is_refused,
        errors_are_sorted_into_constraints,
        a_second_migration_changes_nothing,
    ]
}

async fn only_a_commit_keeps_writes(fixture: Fixture) -> Result {
    let mut dropped = fixture.begin().await?;
    assert!(team::create(&mut dropped, "shop").await?.is_some());
    drop(dropped);

    let mut rolled_back = fixture.begin().await?;
    assert!(team::create(&mut rolled_back, "shop").await?.is_some());
    rolled_back.rollback().await;

    let mut tx = fixture.begin().await?;
    let id = team::create(&mut tx, "shop").await?;
    assert!(id.is_some());
    let mut reader = fixture.db.read().await?;
    assert_eq!(team::find(&mut reader, "shop").await?, None);
    tx.commit().await?;
    assert_eq!(team::find(&mut reader, "shop").await?, id);
    Ok(())
}

async fn a_commit_after_a_failed_statement_is_refused(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    team::create(&mut tx, "shop").await?;
    let error = tx.script("SELECT * FROM no_such_table").await.unwrap_err();
    assert!(matches!(error, Error::Other(_)), "{error:?}");
    assert!(tx.commit().await.is_err());

    let mut tx = fixture.begin().await?;
    assert!(team::create(&mut tx, "shop").await?.is_some());
    Ok(())
}

async fn errors_are_sorted_into_constraints(fixture: Fixture) -> Result {
    let schema = "CREATE TABLE parent (id bigint PRIMARY KEY, amount bigint NOT NULL CHECK (amount > 0));
                  CREATE TABLE child (parent_id bigint, FOREIGN KEY (parent_id) REFERENCES parent (id));
                  INSERT INTO parent VALUES (1, 1);
                  INSERT INTO child VALUES (1);";
    fixture.commit_sql(schema).await?;

    for (statement, expected) in [
        ("INSERT INTO parent VALUES (1, 1)", Constraint::Unique),
        ("INSERT INTO parent VALUES (2, NULL)", Constraint::NotNull),
        ("INSERT INTO parent VALUES (2, 0)", Constraint::Check),
        ("INSERT INTO child VALUES (2)", Constraint::ForeignKey),
        ("DELETE FROM parent", Constraint::ForeignKey),
    ] {
        let mut tx = fixture.begin().await?;
        let error = tx.script(statement).await.unwrap_err();
        let is_expected = matches!(error, Error::Constraint(found, _) if found as u8 == expected as u8);
        assert!(is_expected, "{statement}: {error:?}");
        tx.rollback().await;
    }
    Ok(())
}

async fn a_second_migration_changes_nothing(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let shop = team::create(&mut tx, "shop").await?;
    let before = deployment::read(&mut tx).await?;
    tx.commit().await?;

    migration::run(&fixture.db, false).await?;

    let mut reader = fixture.db.read().await?;
    assert_eq!(migration::inspect(&mut reader).await?, Stored::Format(FORMAT));
    assert_eq!(team::find(&mut reader, "shop").await?, shop);
    assert_eq!(deployment::read(&mut reader).await?.id, before.id);
    Ok(())
}
