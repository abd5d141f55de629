package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const shopMessenger = `
framework:
    messenger:
        failure_transport: failed
        buses: {command.bus: ~}
        transports:
            async: '%env(MESSENGER_TRANSPORT_DSN)%'
            images:
                dsn: 'doctrine://default?queue_name=images'
                serializer: messenger.transport.symfony_serializer
                options: {queue_name: loses, use_notify: false}
                retry_strategy: {max_retries: '%env(int:default:retries:UNSET_RETRIES)%', delay: 2_000}
            failed: 'doctrine://default?queue_name=failed'
            rabbit: {dsn: 'amqp://guest:%env(urlencode:key:password:json:base64:SECRETS)%@broker', options: {exchange: {name: shop}}}
            cloud: 'sqs://default'
            now: 'sync://'
        routing:
            'App\Message\Resize': images
            '\App\Message\*': {senders: [async, rabbit]}
            'App\Own': async
when@prod:
    framework: {messenger: {transports: {images: 'doctrine://default?queue_name=images_%kernel.environment%'}}}
when@test:
    framework: {messenger: {transports: {async: 'in-memory://'}}}
`

// shop writes a project, with some files replaced, and returns the path of a config for it.
func shop(t testing.TB, config string, files map[string]string) string {
	dir := t.TempDir()
	if err := os.MkdirAll(filepath.Join(dir, "shop/config/packages"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, files := range []map[string]string{{
		"config/packages/messenger.yaml": shopMessenger,
		"config/packages/doctrine.yaml":  "doctrine: {dbal: {url: '%env(resolve:DATABASE_URL)%'}}",
		"config/packages/twig.yaml":      "twig: [not: read",
		"config/services.yaml":           "parameters: {retries: 5}\nservices: {a: !tagged_iterator b}",
		".env": "APP_ENV=dev\nMESSENGER_TRANSPORT_DSN=doctrine://default?auto_setup=0\nSECRETS=eyJwYXNzd29yZCI6ImEvYiJ9\n" +
			"DB_PASSWORD='pa$word'\nDATABASE_URL=\"postgresql://app:${DB_PASSWORD}@${DB_HOST:-db}/shop?serverVersion=16&sslmode=require\"",
		".env.local": "APP_ENV=prod",
	}, files} {
		for name, content := range files {
			write(t, dir, filepath.Join("shop", name), content)
		}
	}
	return write(t, dir, "config.yaml", "symfony: shop\n"+config)
}

func describe(t Transport) string {
	r := t.RetryStrategy
	return fmt.Sprint(t.DSN, " ", t.Options, " ", t.Serializer, " ", t.FailureTransport, " ", *r.MaxRetries, " ", *r.Delay, " ", *r.MaxDelay)
}

func TestSymfonyProjectisImported(t *testing.T) {
	c := must(Load(shop(t, `
transports:
  images: {options: {timezone: Asia/Tokyo}, retry_strategy: {max_delay: 1m}}
  own: {}
routing: {'App\Own': own}`, nil)))

	const url = "url:postgres://app:pa$word@db/shop?sslmode=require"
	for name, want := range map[string]string{
		"async":  "doctrine://default map[auto_setup:0 queue_name:default " + url + "] php failed 3 1s 0s",
		"images": "doctrine://default map[queue_name:images_prod timezone:Asia/Tokyo " + url + " use_notify:false] json worker_failed 5 2s 1m0s",
		"failed": "doctrine://default map[queue_name:failed " + url + "] php failed 3 1s 0s",
		"rabbit": "amqp://guest:a%2Fb@broker map[exchange[name]:shop queues[messages]:] php failed 3 1s 0s",
		"own":    " map[]  worker_failed 12 1s 1h0m0s",
	} {
		if got, _ := c.Transport(name); describe(got) != want {
			t.Errorf("%s is\n%s, want\n%s", name, describe(got), want)
		}
	}
	if got := fmt.Sprint(c.Routes); got != `[{App\Own [own]} {App\Message\Resize [images]} {App\Message\* [async rabbit]}]` {
		t.Errorf("the routes are %s", got)
	}
	if got := c.Imported.Ignored; !slices.Equal(got, []string{"buses", "transports.images.options.use_notify"}) {
		t.Errorf("ignored %q", got)
	}
	if cloud, _ := c.Transport("cloud"); c.Check() != nil || cloud.Unresolved.Err() == nil {
		t.Errorf("a transport that only PHP can use fails the check (%v), or can be used", c.Check())
	}
	assertSame(t, must(FromSnapshot(must(c.Snapshot()))), c)
}

func TestOwnFailureTransportWins(t *testing.T) {
	c := must(Load(shop(t, "failure_transport: dead", nil)))
	if async, _ := c.Transport("async"); async.FailureTransport != "dead" || !c.IsFailureTransport("failed") {
		t.Errorf("dead letters go to %s, or Symfony's failure transport is no longer one", async.FailureTransport)
	}
}

func TestSymfonyConnections(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"/shop/var/prod.db":          {".env.prod": `DATABASE_URL="sqlite:///%kernel.project_dir%/var/%kernel.environment%.db"`},
		"postgres://dumped/it's":     {".env.local.php": `<?php return array ('APP_ENV' => 'prod', 'DATABASE_URL' => 'pgsql://dumped/it\'s');`},
		"postgres://u:p%40@h:5432/d": {"config/packages/doctrine.yaml": "doctrine: {dbal: {connections: {default: {driver: pdo_pgsql, user: u, password: p@, host: h, dbname: d}}}}"},
	} {
		if got, _ := must(Load(shop(t, "", files))).Transport("failed"); !strings.HasSuffix(got.Options["url"], want) {
			t.Errorf("the url is %q, want %q", got.Options["url"], want)
		}
	}
}

func TestAVariableThatNamesItselfMeansItsEarlierValue(t *testing.T) {
	c := must(Load(shop(t, "", map[string]string{
		".env":       "APP_ENV=${APP_ENV:-prod}\nDATABASE_URL=${DATABASE_URL:-postgres://db/shop}",
		".env.local": "DATABASE_URL=${DATABASE_URL}_local",
	})))
	if got, _ := c.Transport("failed"); c.Imported.Environment != "prod" || got.Options["url"] != "postgres://db/shop_local" {
		t.Errorf("the environment is %q, and the url %q", c.Imported.Environment, got.Options["url"])
	}
}

func TestSymfonyProblems(t *testing.T) {
	const messenger, doctrine = "config/packages/messenger.yaml", "config/packages/doctrine.yaml"
	for want, files := range map[string]map[string]string{
		"MySQL or MariaDB":                 {".env.prod.local": "DATABASE_URL=mysql://u:hunter2@h/d"},
		"written %%":                       {".env.prod.local": "DATABASE_URL=postgres://u:%hunter2%@h/d"},
		"in a circle":                      {".env.prod.local": "DATABASE_URL=${A}${A}\nA=${DATABASE_URL}"},
		"UNSET_URL is not set":             {doctrine: "doctrine: {dbal: {url: '%env(UNSET_URL)%'}}"},
		`processor "shuffle"`:              {doctrine: "doctrine: {dbal: {url: '%env(shuffle:APP_ENV)%'}}"},
		`no connection "default"`:          {doctrine: ""},
		"framework.messenger.transports":   {messenger: ""},
		"config/packages/messenger.yaml: ": {messenger: "framework:\n  messenger: ["},
	} {
		c, err := Load(shop(t, "", files))
		if err == nil {
			err = c.Check()
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want an error with %q and no password", err, want)
		}
	}
}

func FuzzSymfonyProject(f *testing.F) {
	f.Add(shopMessenger, "DATABASE_URL=${A:-sqlite:///x}")
	f.Add("parameters: &a {a: '%a%', b: *a}\nframework: {messenger: {transports: {<<: *a}}}", "A=$A")
	f.Fuzz(func(t *testing.T, messenger, env string) {
		if strings.Contains(messenger+env, "file:") {
			t.Skip("it would read any file")
		}
		c, err := Load(shop(t, "", map[string]string{"config/packages/messenger.yaml": messenger, ".env.prod": env}))
		if err == nil {
			assertSame(t, must(FromSnapshot(must(c.Snapshot()))), c)
		}
	})
}
