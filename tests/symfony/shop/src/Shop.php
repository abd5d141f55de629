<?php

namespace App;

use Doctrine\DBAL\DriverManager;
use Psr\Log\NullLogger;
use Symfony\Component\EventDispatcher\EventDispatcher;
use Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpTransportFactory;
use Symfony\Component\Messenger\Bridge\Doctrine\Transport as Doctrine;
use Symfony\Component\Messenger\Bridge\Redis\Transport\RedisTransportFactory;
use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\EventListener as Listener;
use Symfony\Component\Messenger\Handler\HandlersLocator;
use Symfony\Component\Messenger\MessageBus;
use Symfony\Component\Messenger\Middleware;
use Symfony\Component\Messenger\Retry\MultiplierRetryStrategy;
use Symfony\Component\Messenger\Transport\Serialization\PhpSerializer;
use Symfony\Component\Messenger\Transport\Serialization\Serializer;
use Symfony\Component\Messenger\Transport\TransportFactory;
use Symfony\Component\Messenger\Transport\TransportInterface;
use Symfony\Component\Yaml\Yaml;
use Symfony\Contracts\Service\ServiceLocatorTrait;
use Symfony\Contracts\Service\ServiceProviderInterface;

/** Wires Messenger from messenger.yaml, as FrameworkBundle would. */
final class Shop
{
    public readonly array $config;
    private array $transports = [];

    public function __construct(string $dir)
    {
        $this->config = Yaml::parseFile("$dir/config/packages/messenger.yaml")['framework']['messenger'];
        preg_match_all('/^(\w+)=(.*)$/m', file_get_contents("$dir/.env"), $lines, PREG_SET_ORDER);
        foreach ($lines as [$line, $name]) {
            getenv($name) || putenv($line);
        }
    }

    public function transport(string $name): TransportInterface
    {
        return $this->transports[$name] ??= $this->open($this->config['transports'][$name]);
    }

    private function open(array $settings): TransportInterface
    {
        $dsn = getenv(substr($settings['dsn'], strlen('%env('), -strlen(')%')));
        $serializer = isset($settings['serializer']) ? Serializer::create() : new PhpSerializer();
        if (!str_starts_with($dsn, 'doctrine://')) {
            return (new TransportFactory([new AmqpTransportFactory(), new RedisTransportFactory()]))->createTransport($dsn, [], $serializer);
        }
        $url = getenv('DATABASE_URL');
        $class = str_starts_with($url, 'sqlite') ? Doctrine\Connection::class : Doctrine\PostgreSqlConnection::class;
        // Left alone, an idle worker would wait a minute for a row that came before its LISTEN.
        $options = Doctrine\PostgreSqlConnection::buildConfiguration($dsn, ['check_delayed_interval' => (int) (getenv('POLL_MS') ?: 100)]);

        return new Doctrine\DoctrineTransport(new $class($options, DriverManager::getConnection(['url' => $url])), $serializer);
    }

    /** Has a service for each transport. */
    public function locator(callable $service): ServiceProviderInterface
    {
        $factories = [];
        foreach ($this->config['transports'] as $name => $settings) {
            $factories[$name] = fn () => $service($name, $settings);
        }

        return new class($factories) implements ServiceProviderInterface {
            use ServiceLocatorTrait;
        };
    }

    public function events(): EventDispatcher
    {
        $events = new EventDispatcher();
        $events->addSubscriber(new Listener\AddErrorDetailsStampListener());
        $events->addSubscriber(new Listener\StopWorkerOnSigtermSignalListener());
        $events->addSubscriber(new Listener\DispatchPcntlSignalListener());
        $events->addSubscriber(new Listener\SendFailedMessageForRetryListener(
            $this->locator($this->transport(...)),
            $this->locator(fn ($name, $t) => new MultiplierRetryStrategy($t['retry_strategy']['max_retries'] ?? 3, $t['retry_strategy']['delay'] ?? 1000)),
            new NullLogger(),
        ));
        $events->addSubscriber(new Listener\SendFailedMessageToFailureTransportListener(
            $this->locator(fn ($name, $t) => $this->transport($t['failure_transport'] ?? $this->config['failure_transport'])),
        ));

        return $events;
    }

    public function bus(): MessageBus
    {
        return new MessageBus([
            new Middleware\FailedMessageProcessingMiddleware(),
            new Journal(),
            new Middleware\HandleMessageMiddleware(new HandlersLocator(['*' => [function () {
                if (getenv('FAIL')) {
                    throw new \RuntimeException('PHP is out of beans');
                }
            }]])),
        ]);
    }
}

/** Adds a line to $JOURNAL for each attempt, in the form that the Go handler uses too. */
final class Journal implements Middleware\MiddlewareInterface
{
    public function handle(Envelope $envelope, Middleware\StackInterface $stack): Envelope
    {
        if ($path = getenv('JOURNAL')) {
            $m = $envelope->getMessage();
            $what = $m instanceof Message\Order
                ? sprintf('order %d [%s] %s %s', $m->getNumber(), implode(' ', $m->tags), $m->note ?? '-', $m->placed->format(DATE_ATOM))
                : "invoice $m->number";
            $attempt = 1 + \Symfony\Component\Messenger\Stamp\RedeliveryStamp::getRetryCountFromEnvelope($envelope);
            file_put_contents($path, "php $attempt $what\n", FILE_APPEND);
        }

        return $stack->next()->handle($envelope, $stack);
    }
}
