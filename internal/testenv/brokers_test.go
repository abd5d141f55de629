package testenv_test

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/messenger/messenger/internal/testenv"
)

func TestOnlyDurableRedisSurvivesAKill(t *testing.T) {
	t.Parallel()
	for durable, exists := range map[bool]string{true: ":1", false: ":0"} {
		redis := testenv.NewRedis(t, testenv.RedisOptions{Durable: durable})
		equal(t, ask(t, redis.Addr(), "SET order latte\r\n", 3), "+OK")
		must(t, redis.Kill())
		must(t, redis.Start())
		equal(t, ask(t, redis.Addr(), "EXISTS order\r\n", 2), exists)
	}
}

func TestRabbitMQComesBackAfterAKill(t *testing.T) {
	t.Parallel()
	const greeting, methodFrameOnChannelZero = "AMQP\x00\x00\x09\x01", "\x01\x00\x00"
	broker := testenv.NewRabbitMQ(t)
	must(t, broker.Kill())
	equal(t, listening(broker.Addr()), false)
	must(t, broker.Start())
	equal(t, ask(t, broker.Addr(), greeting, 3), methodFrameOnChannelZero)
}

// ask returns the first n bytes of the reply to request.
func ask(t *testing.T, addr, request string, n int) string {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, request)
	must(t, err)
	reply := make([]byte, n)
	_, err = io.ReadFull(conn, reply)
	must(t, err)
	return string(reply)
}

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
