import java.io.FileOutputStream;
import java.nio.file.Path;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

/** Writes a trust store, named by the argument: the JDK's certificates and those on standard input. */
class TrustStore {
    public static void main(String[] arguments) throws Exception {
        var builtIn = Path.of(System.getProperty("java.home"), "lib", "security", "cacerts");
        var store = KeyStore.getInstance(builtIn.toFile(), "changeit".toCharArray());
        for (var certificate : CertificateFactory.getInstance("X.509").generateCertificates(System.in)) {
            store.setCertificateEntry("system-" + store.size(), certificate);
        }
        try (var file = new FileOutputStream(arguments[0])) {
            store.store(file, "changeit".toCharArray());
        }
    }
}
