framework:
    messenger:
        default_bus: messenger.bus.default
        failure_transport: failed
        transports:
            json:
                dsn: '%env(JSON_DSN)%'
                serializer: messenger.transport.symfony_serializer
                retry_strategy: {max_retries: 3, delay: 0}
            native:
                dsn: '%env(NATIVE_DSN)%'
                retry_strategy: {max_retries: 3, delay: 0}
                failure_transport: native_failed
            failed:
                dsn: '%env(FAILED_DSN)%'
                serializer: messenger.transport.symfony_serializer
            native_failed:
                dsn: '%env(NATIVE_FAILED_DSN)%'
        routing:
            'App\Message\*': json
