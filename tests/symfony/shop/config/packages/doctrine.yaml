doctrine:
    dbal:
        url: '%env(resolve:DATABASE_URL)%'
