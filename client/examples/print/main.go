// Print shows an entity's records and then its changes, and goes on from where it stopped.
//
//	TIDINGS_TOKEN=... go run ./client/examples/print -feed http://127.0.0.1:8480 -entity student
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/tidings/tidings/client"
)

func main() {
	feed := flag.String("feed", "http://127.0.0.1:8480", "the URL of the hub's feed")
	broker := flag.String("broker", "", "the URL of the broker; without it the feed is polled")
	entity := flag.String("entity", "student", "the entity to follow")
	checkpoint := flag.String("checkpoint", "print.checkpoint", "the file that keeps the position")
	flag.Parse()

	consumer := &client.Consumer{
		Options:    client.Options{Feed: client.HTTPFeed{URL: *feed, Token: os.Getenv("TIDINGS_TOKEN")}, Name: "print"},
		Checkpoint: client.FileCheckpoint(*checkpoint),
	}
	if *broker != "" {
		consumer.Broker = &client.Broker{URL: *broker}
	}
	consumer.Handle(*entity, func(_ context.Context, c client.Change) error {
		_, err := fmt.Printf("%s %s %s\n", c.Op, c.Key, c.Data)
		return err
	})

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := consumer.Run(ctx); ctx.Err() == nil {
		log.Fatal(err)
	}
}
