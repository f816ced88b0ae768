package emit_test

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/emit"
	"github.com/tidings/tidings/client/wire"
)

type Notice struct {
	Text string `json:"text"`
}

// A pupil changes class, and the school hears of it in an hour. Neither happens without the other.
func ExamplePgx() {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "UPDATE student SET class = 3 WHERE id = 7"); err != nil {
			return err
		}
		_, err := emit.Pgx(ctx, tx, emit.Event[Notice]{
			Entity:    "notice",
			Scope:     wire.NewScope("5101", "07", "101"),
			Data:      Notice{Text: "Your child has changed class."},
			DeliverAt: time.Now().Add(time.Hour),
		})
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}
