// Two ways in which a Java service loses memory outside its heap. Both keep the object, so no cleaner runs.
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.Deflater;
import java.util.zip.Inflater;

public class Leaks {
    static final List<Object> sessions = new ArrayList<>();
    static final byte[] packed = new byte[4096];
    static final byte[] text = new byte[40000];

    static void unpack() throws Exception {
        Inflater inflater = new Inflater();
        inflater.setInput(packed);
        inflater.inflate(text, 0, 33000);
        sessions.add(inflater);
    }

    static void openChannel() {
        sessions.add(ByteBuffer.allocateDirect(40000));
    }

    public static void main(String[] arguments) throws Exception {
        Deflater deflater = new Deflater();
        deflater.setInput(text);
        deflater.finish();
        deflater.deflate(packed);
        for (int request = 0; request < 3000; ++request) {
            if (arguments[0].equals("inflater")) unpack();
            else openChannel();
            if (request % 3 == 0) Thread.sleep(1);
        }
    }
}
