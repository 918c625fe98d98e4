<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

/** nginx, which keeps some connections to PHP-FPM open. */
final class Nginx extends WebServer
{
    public function __construct(private Fpm $fpm, private int $keepalive)
    {
        parent::__construct();
    }

    public static function program(): ?string
    {
        return self::find('nginx');
    }

    public function send(string $script, string $query)
    {
        $socket = $this->connect();
        fwrite($socket, "GET $script?$query HTTP/1.0\r\n\r\n");

        return $socket;
    }

    protected function read($socket): string
    {
        return stream_get_contents($socket);
    }

    protected function prepare(): void
    {
        $this->folder->write('nginx.conf', <<<CONF
            daemon off; pid pid; error_log log;
            events {}
            http {
                access_log off;
                client_body_temp_path .; fastcgi_temp_path .; proxy_temp_path .; scgi_temp_path .; uwsgi_temp_path .;
                upstream php { server unix:{$this->fpm->socket()}; keepalive $this->keepalive; }
                server {
                    listen 127.0.0.1:$this->port;
                    location / {
                        fastcgi_pass php;
                        fastcgi_keep_conn on;
                        fastcgi_param SCRIPT_FILENAME \$uri;
                        fastcgi_param REQUEST_METHOD GET;
                        fastcgi_param QUERY_STRING \$args;
                    }
                }
            }
            CONF);
    }

    protected function arguments(): array
    {
        return ['-p', $this->folder->path, '-c', 'nginx.conf', '-e', 'log'];
    }
}
