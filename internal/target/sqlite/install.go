package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Install records the tables that it makes for the stamps, so that they do not look like a replacement of the others.
func (t *Target) Install(ctx context.Context, create []target.Table) error {
	if err := t.DB.Install(ctx, nil); err != nil {
		return err
	}
	due, err := t.Plan(ctx, create)
	if err != nil || len(due) == 0 {
		return err
	}
	return t.WithOwnConn(ctx, func(conn *sql.Conn) error {
		if _, err := conn.ExecContext(ctx, "BEGIN IMMEDIATE"); err != nil {
			return err
		}
		if err := t.dialect.createMissing(ctx, conn, create); err != nil {
			return fmt.Errorf("creating tables: %w", err)
		}
		_, err := conn.ExecContext(ctx, "COMMIT")
		return err
	})
}

// createMissing gives each table's stamp a storage of its own, since it may get the page of one that was dropped.
func (d *dialect) createMissing(ctx context.Context, conn *sql.Conn, create []target.Table) error {
	_, version, err := readPages(ctx, conn)
	if err != nil {
		return err
	}
	rewrites, err := sqltarget.ReadRewrites(ctx, conn, d)
	if err != nil {
		return err
	}
	var made []string
	for _, table := range create {
		_, err := d.Table(ctx, conn, table.Name)
		if err == nil {
			continue
		}
		if !errors.Is(err, target.ErrNoTable) {
			return err
		}
		statement, err := d.Create(ctx, conn, table)
		if err != nil {
			return err
		}
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
		made = append(made, foldedName(table.Name))
	}
	pages, _, err := readPages(ctx, conn)
	if err != nil {
		return err
	}
	storage := []string{fmt.Sprint("made after version ", version)}
	for _, name := range made {
		rewrite := sqltarget.Rewrite{Original: storage, After: pages[name], Changes: rewrites[name].Changes + 1}
		if err := sqltarget.SaveRewrite(ctx, conn, name, rewrite); err != nil {
			return err
		}
	}
	return nil
}
