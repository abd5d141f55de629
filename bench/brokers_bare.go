package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	goredis "github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// bareClient is the least that draining a broker can cost: its own client
// library, large batches of reads and acks, and decoding each message.
var bareClient = contender{name: "bare-client", role: peer, can: onBroker | consuming, open: openBareClient}

const (
	barePrefetch = 2000
	bareBatch    = 500
	// bareReaders lets one loop decode while Redis serves the other.
	bareReaders = 2
	redisGroup  = "symfony"
)

type bareLoop struct{ server *url.URL }

func openBareClient(context.Context, string) (queue, error) {
	var v variation
	if err := json.Unmarshal([]byte(os.Getenv(variationVariable)), &v); err != nil {
		return nil, err
	}
	server, err := url.Parse(strings.TrimSuffix(v.Broker, "/"+brokerQueue))
	return bareLoop{server}, err
}

func (bareLoop) dispatch(context.Context, message) error      { return errors.ErrUnsupported }
func (bareLoop) dispatchAll(context.Context, []message) error { return errors.ErrUnsupported }
func (bareLoop) pending(context.Context) (int, error)         { return 0, errors.ErrUnsupported }

func (b bareLoop) consume(ctx context.Context, _ int, handle func(message)) error {
	handleBody := func(body []byte) error {
		var m message
		err := json.Unmarshal(body, &m)
		handle(m)
		return err
	}
	if b.server.Scheme == "amqp" {
		return b.consumeRabbitMQ(ctx, handleBody)
	}
	client := goredis.NewClient(&goredis.Options{Addr: b.server.Host, Protocol: 2})
	defer client.Close()
	if err := client.XGroupCreate(ctx, brokerQueue, redisGroup, "0").Err(); err != nil {
		return err
	}
	readers, ctx := errgroup.WithContext(ctx)
	for i := range bareReaders {
		readers.Go(func() error { return consumeRedis(ctx, client, strconv.Itoa(i), handleBody) })
	}
	return readers.Wait()
}

func (b bareLoop) consumeRabbitMQ(ctx context.Context, handle func([]byte) error) error {
	conn, err := amqp091.Dial(b.server.String())
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := ch.Qos(barePrefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := ch.ConsumeWithContext(ctx, brokerQueue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for d := range deliveries {
		if err = handle(d.Body); err == nil && d.DeliveryTag%bareBatch == 0 {
			err = d.Ack(true)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func consumeRedis(ctx context.Context, client *goredis.Client, name string, handle func([]byte) error) error {
	read := &goredis.XReadGroupArgs{Group: redisGroup, Consumer: name, Streams: []string{brokerQueue, ">"}, Count: 2 * bareBatch, Block: time.Minute}
	for {
		streams, err := client.XReadGroup(ctx, read).Result()
		if err != nil {
			return err
		}
		var ids []string
		for _, entry := range streams[0].Messages {
			if err := handleEntry(entry, handle); err != nil {
				return err
			}
			ids = append(ids, entry.ID)
		}
		pipe := client.Pipeline()
		pipe.XAck(ctx, brokerQueue, redisGroup, ids...)
		pipe.XDel(ctx, brokerQueue, ids...)
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
	}
}

func handleEntry(entry goredis.XMessage, handle func([]byte) error) error {
	value, _ := entry.Values["message"].(string)
	_, text, _ := strings.Cut(strings.TrimSuffix(value, `";`), `:"`)
	var envelope struct {
		Body    string            `json:"body"`
		Headers map[string]string `json:"headers"`
	}
	if err := json.Unmarshal([]byte(text), &envelope); err != nil {
		return err
	}
	return handle([]byte(envelope.Body))
}
