package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/app/brokers"
	"github.com/messenger/messenger/cli"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/dashboard"
	"github.com/messenger/messenger/handlers"
	"github.com/messenger/messenger/messengertest"
	"github.com/messenger/messenger/middleware"
	"github.com/messenger/messenger/sqltx"
	"github.com/messenger/messenger/tracing"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
	"github.com/messenger/messenger/transport/transporttest"
)

var (
	a      *app.App
	bus    *messenger.Bus
	ctx    context.Context
	db     *sql.DB
	err    error
	id     int64
	mux    *http.ServeMux
	name   string
	orders []BrewCoffee
	pool   *pgxpool.Pool
	t      *testing.T
	tx     pgx.Tx

	brew           func(context.Context, string) error
	charge         func(context.Context, BrewCoffee) error
	checkout       func(context.Context, *messenger.Bus)
	openEmptyStore func(*testing.T) transport.Store
	page           func(context.Context, string) error
	printReceipt   func(context.Context, BrewCoffee) error
	register       func(*messenger.Bus)
	placeOrder     func(context.Context, pgx.Tx) error
	refund         func(context.Context, Refund) error
	sync           func(context.Context, Sync) error
	touch          func(context.Context, int) error
	requireAdmin   func(http.Handler) http.Handler
	tenantFrom     func(context.Context) string
	withTenant     func(context.Context, string) context.Context
)

type message struct{}

func (message) MessageType() string { return "message" }

type BrewCoffee struct {
	message
	Size string
}

type BuildReport struct {
	message
}

type Credit struct {
	message
	Account, Cents int
}

type OrderPlaced struct {
	message
	ID int64
}

type Refund struct {
	message
	PaymentID string
}

type SendReceipt struct {
	message
}

type Sync struct {
	message
	Tenant string
}

type SyncUser struct {
	message
	Name string
}

type Welcome struct{ Name string }

func (Welcome) MessageType() string { return "user.welcome" }
